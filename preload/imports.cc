#include "preload/imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <span>

#include "allocator/os/memory.h"

namespace cowherd::preload {
namespace {

/// glibc has already added the load address to the entries that are addresses.
uintptr_t dynamic_entry(const link_map& library, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

std::span<const Elf64_Rela> relocations(const link_map& library, Elf64_Sxword start,
                                        Elf64_Sxword bytes) {
  return {reinterpret_cast<const Elf64_Rela*>(dynamic_entry(library, start)),
          dynamic_entry(library, bytes) / sizeof(Elf64_Rela)};
}

}  // namespace

bool rebind_import(const link_map& library, const char* name, void* replacement) {
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic_entry(library, DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic_entry(library, DT_STRTAB));
  const size_t page_bytes = getpagesize();
  bool found = false;
  for (const auto table :
       {relocations(library, DT_JMPREL, DT_PLTRELSZ), relocations(library, DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation : table) {
      if (std::strcmp(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name, name) != 0) continue;
      const uintptr_t slot = library.l_addr + relocation.r_offset;
      void* page = reinterpret_cast<void*>(align_down(slot, page_bytes));
      if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
      *reinterpret_cast<void**>(slot) = replacement;
      found = true;
    }
  }
  return found;
}

}  // namespace cowherd::preload
