// Follows mappings: arenas are sites too, and pages that were given back are no longer inherited.
// What goes is recorded before the call and what comes after it, so that records are in the order
// of events even when another thread is given the same addresses.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>

#include "allocator/os/keep_errno.h"
#include "allocator/os/memory.h"
#include "preload/adapters/adapters.h"
#include "preload/channel.h"
#include "preload/next.h"
#include "preload/recorder.h"
#include "preload/startup.h"
#include "preload/unwinder.h"

namespace cowherd::preload {
namespace {

COWHERD_NEXT Next<void*(void*, size_t, int, int, int, off_t)> next_mmap("mmap");
COWHERD_NEXT Next<int(void*, size_t)> next_munmap("munmap");
COWHERD_NEXT Next<void*(void*, size_t, size_t, int, void*)> next_mremap("mremap");
COWHERD_NEXT Next<int(void*, size_t, int)> next_madvise("madvise");
COWHERD_NEXT Next<void*(intptr_t)> next_sbrk("sbrk");
COWHERD_NEXT Next<int(void*)> next_brk("brk");
COWHERD_NEXT Next<int(void*)> next_dlclose("dlclose");

void record_gone(Kind kind, uintptr_t start, size_t bytes) {
  channel::send({.kind = kind, .address = start, .size = bytes});
}

void record_new(uintptr_t start, size_t bytes, uintptr_t caller) {
  if (!start_recording() || !channel::is_open()) return;
  const link_map* from = object_at(caller);
  const bool by_malloc = from == malloc_library();
  adapters::notice(from);
  recorder::record_mapping({start, bytes},
                           by_malloc ? MappingOwner::kMalloc : MappingOwner::kProgram, caller);
}

void record_new_end(uintptr_t old_end, uintptr_t new_end, uintptr_t caller) {
  if (new_end > old_end) record_new(old_end, new_end - old_end, caller);
  if (new_end < old_end) record_gone(Kind::kUnmap, new_end, old_end - new_end);
}

}  // namespace

extern "C" {

COWHERD_HOOK void* mmap(void* hint, size_t bytes, int protection, int flags, int file,
                        off_t offset) noexcept {
  void* start = next_mmap(hint, bytes, protection, flags, file, offset);
  if (start == MAP_FAILED) return start;
  if ((flags & MAP_TYPE) == MAP_PRIVATE && (flags & MAP_ANONYMOUS || protection & PROT_WRITE)) {
    record_new(address_of(start), bytes, COWHERD_CALLER);
  } else if ((flags & MAP_FIXED) != 0) {
    record_gone(Kind::kUnmap, address_of(start), bytes);
  }
  return start;
}

COWHERD_HOOK void* mmap64(void*, size_t, int, int, int, off_t) noexcept
    __attribute__((alias("mmap")));

COWHERD_HOOK int munmap(void* start, size_t bytes) noexcept {
  recorder::before_giving_back(bytes);
  record_gone(Kind::kUnmap, address_of(start), bytes);
  return next_munmap(start, bytes);
}

COWHERD_HOOK void* mremap(void* start, size_t bytes, size_t new_bytes, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  void* moved = next_mremap(start, bytes, new_bytes, flags, target);
  if (moved == start) {
    record_new_end(address_of(start) + bytes, address_of(start) + new_bytes, COWHERD_CALLER);
  } else if (moved != MAP_FAILED) {
    record_gone(Kind::kUnmap, address_of(start), bytes);
    record_new(address_of(moved), new_bytes, COWHERD_CALLER);
  }
  return moved;
}

COWHERD_HOOK int madvise(void* start, size_t bytes, int advice) noexcept {
  if (advice == MADV_DONTNEED) record_gone(Kind::kDiscard, address_of(start), bytes);
  return next_madvise(start, bytes, advice);
}

COWHERD_HOOK void* sbrk(intptr_t change) noexcept {
  void* old_end = next_sbrk(change);
  if (address_of(old_end) != UINTPTR_MAX) {
    record_new_end(address_of(old_end), address_of(old_end) + change, COWHERD_CALLER);
  }
  return old_end;
}

COWHERD_HOOK int brk(void* end) noexcept {
  const uintptr_t old_end = address_of(next_sbrk(0));
  const int result = next_brk(end);
  if (result == 0) record_new_end(old_end, address_of(next_sbrk(0)), COWHERD_CALLER);
  return result;
}

// dlopen is never wrapped: it searches relative to its caller.
COWHERD_HOOK int dlclose(void* library) noexcept {
  channel::send_and_wait({.kind = Kind::kUnload});
  const int result = next_dlclose(library);
  const os::KeepErrno keep;
  unwinder::retire_unloaded_code();
  channel::send({.kind = Kind::kUnload});
  return result;
}

}  // extern "C"

}  // namespace cowherd::preload
