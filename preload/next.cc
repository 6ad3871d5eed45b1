#include "preload/next.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <span>

// The linker marks the ends of the section.
extern "C" [[gnu::visibility("hidden")]] cowherd::preload::NextSymbol __start_cowherd_next[];
extern "C" [[gnu::visibility("hidden")]] cowherd::preload::NextSymbol __stop_cowherd_next[];

namespace cowherd::preload {

namespace {

std::span<NextSymbol> all_symbols() { return {&__start_cowherd_next[0], &__stop_cowherd_next[0]}; }

Linkage linkage_of(const NextSymbol& symbol) {
  return std::strncmp(symbol.name, "_Z", 2) == 0 ? Linkage::kCxx : Linkage::kC;
}

}  // namespace

void find_next(Linkage linkage) {
  for (NextSymbol& symbol : all_symbols()) {
    if (symbol.address == nullptr && linkage_of(symbol) == linkage) {
      __atomic_store_n(&symbol.address, dlsym(RTLD_NEXT, symbol.name), __ATOMIC_RELAXED);
    }
  }
}

bool operators_reach_shim() {
  return std::ranges::all_of(all_symbols(), [](const NextSymbol& symbol) {
    return linkage_of(symbol) == Linkage::kC || reaches_shim(symbol.name);
  });
}

bool reaches_shim(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (object_of(address) == object_of(&reaches_shim)) return true;
  // A program at a fixed address that takes a function's address offers its own stub for it.
  Dl_info unused;
  void* symbol = nullptr;
  return dladdr1(address, &unused, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
         static_cast<Elf64_Sym*>(symbol)->st_shndx == SHN_UNDEF;
}

}  // namespace cowherd::preload
