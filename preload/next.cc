#include "preload/next.h"

#include <cstring>
#include <span>

// The linker marks the ends of the section.
extern "C" [[gnu::visibility("hidden")]] cowherd::preload::NextSymbol __start_cowherd_next[];
extern "C" [[gnu::visibility("hidden")]] cowherd::preload::NextSymbol __stop_cowherd_next[];

namespace cowherd::preload {

void find_next(Linkage linkage) {
  for (NextSymbol& symbol : std::span(&__start_cowherd_next[0], &__stop_cowherd_next[0])) {
    const bool is_mangled = std::strncmp(symbol.name, "_Z", 2) == 0;
    if (symbol.address == nullptr && is_mangled == (linkage == Linkage::kCxx)) {
      __atomic_store_n(&symbol.address, dlsym(RTLD_NEXT, symbol.name), __ATOMIC_RELAXED);
    }
  }
}

}  // namespace cowherd::preload
