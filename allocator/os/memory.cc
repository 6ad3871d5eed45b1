#include "allocator/os/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "allocator/os/keep_errno.h"

namespace cowherd::os {

constinit Kernel kernel = {
    .getpagesize = ::getpagesize,
    .mmap = ::mmap,
    .munmap = ::munmap,
    .mremap = [](void* address, size_t bytes, size_t new_bytes, int flags,
                 void* target) { return ::mremap(address, bytes, new_bytes, flags, target); },
    .madvise = ::madvise,
    // libc's open can cancel the thread, and another preload may wrap it with code that allocates.
    .open = [](const char* path,
               int flags) { return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags)); },
};

namespace {

bool advise(void* start, size_t bytes, int advice) {
  const KeepErrno keep;
  return kernel.madvise(start, bytes, advice) == 0;
}

std::byte* map_near(uintptr_t hint, size_t bytes) {
  const KeepErrno keep;
  void* start = kernel.mmap(reinterpret_cast<void*>(hint), bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

std::byte* remap_with(int flags, void* start, size_t bytes, size_t new_bytes) {
  const KeepErrno keep;
  void* moved = kernel.mremap(start, bytes, new_bytes, flags, nullptr);
  return moved == MAP_FAILED ? nullptr : static_cast<std::byte*>(moved);
}

}  // namespace

std::byte* map(size_t bytes) { return map_near(0, bytes); }

std::byte* map_sparse(size_t bytes) {
  std::byte* start = map(bytes);
  if (start != nullptr) prefer_huge_pages(start, bytes, false);
  return start;
}

std::byte* map_aligned(size_t bytes, size_t alignment) {
  // The kernel fills the address space downwards, so after one aligned mapping the next usually
  // is aligned too, or fits just below. Such neighbours merge into one kernel mapping.
  uintptr_t hint = 0;
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::byte* start = map_near(hint, bytes);
    if (start == nullptr || address_of(start) % alignment == 0) return start;
    unmap(start, bytes);
    hint = align_down(address_of(start), alignment);
  }
  size_t padded = 0;
  if (__builtin_add_overflow(bytes, alignment, &padded)) return nullptr;
  std::byte* start = map(padded);
  if (start == nullptr) return nullptr;
  const size_t before = align_up(address_of(start), alignment) - address_of(start);
  if (before != 0) unmap(start, before);
  unmap(start + before + bytes, alignment - before);
  return start + before;
}

void unmap(void* start, size_t bytes) {
  const KeepErrno keep;
  // Unmapping splits a kernel mapping, which fails at the limit on their number.
  if (kernel.munmap(start, bytes) != 0) purge(start, bytes);
}

std::byte* remap(void* start, size_t bytes, size_t new_bytes) {
  return remap_with(MREMAP_MAYMOVE, start, bytes, new_bytes);
}

std::byte* move_out(void* start, size_t bytes) {
  // The move would undo mlock for all of the old mapping. This harmless advice fails if it is
  // locked.
  if (!advise(start, page_size(), MADV_COLD)) return nullptr;
  return remap_with(MREMAP_MAYMOVE | MREMAP_DONTUNMAP, start, bytes, bytes);
}

bool purge(void* start, size_t bytes) { return advise(start, bytes, MADV_DONTNEED); }

void populate(void* start, size_t bytes) { advise(start, bytes, MADV_POPULATE_WRITE); }

void prefer_huge_pages(void* start, size_t bytes, bool wanted) {
  advise(start, bytes, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

}  // namespace cowherd::os
