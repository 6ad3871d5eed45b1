#include "preload/malloc_hooks.h"

#include <algorithm>
#include <cerrno>

#include "preload/startup.h"

namespace cowherd::preload {

COWHERD_NEXT Next<void*(size_t)> next_malloc("malloc");
COWHERD_NEXT Next<void(void*)> next_free("free");
COWHERD_NEXT Next<int(void**, size_t, size_t)> next_posix_memalign("posix_memalign");

namespace {

COWHERD_NEXT Next<void*(size_t, size_t)> next_calloc("calloc");
COWHERD_NEXT Next<void*(void*, size_t)> next_realloc("realloc");
COWHERD_NEXT Next<void*(size_t, size_t)> next_aligned_alloc("aligned_alloc");
COWHERD_NEXT Next<void*(size_t, size_t)> next_memalign("memalign");
COWHERD_NEXT Next<void*(size_t)> next_valloc("valloc");
COWHERD_NEXT Next<void*(size_t)> next_pvalloc("pvalloc");
COWHERD_NEXT Next<size_t(void*)> next_usable_size("malloc_usable_size");

/// 0 over a malloc that lacks malloc_usable_size: libc's would misread its blocks.
size_t usable_size(void* block) {
  static const link_map* owner = nullptr;
  if (owner == nullptr) owner = object_of(next_usable_size.address);
  return owner == malloc_library() ? next_usable_size(block) : 0;
}

/// The release is recorded first: afterwards another thread may be given the same address.
recorder::Block record_release(void* block, size_t bytes_kept = 0) {
  const recorder::Block old{address_of(block), usable_size(block)};
  const size_t bytes_lost = old.size - std::min(old.size, bytes_kept);
  if (bytes_lost >= kMiB) recorder::before_giving_back(bytes_lost);
  recorder::record_release(Level::kMalloc, old);
  return old;
}

[[gnu::always_inline]] inline void* observed_realloc(void* block, size_t size) {
  const bool tracked = recorder::is_tracked(Level::kMalloc, address_of(block));
  const recorder::Block old = tracked ? record_release(block, size) : recorder::Block{};
  void* resized = next_realloc(block, size);
  if (resized == nullptr && size != 0) {
    if (tracked) recorder::record_restored(Level::kMalloc, old.address);
    return nullptr;
  }
  if (tracked && resized != block) recorder::record_if_discarded(old);
  return observed(resized, size, resized == block ? kInPlace : 0);
}

}  // namespace

[[gnu::flatten, gnu::noinline]] void free_tracked(void* block) {
  const recorder::Block old = record_release(block);
  next_free(block);
  recorder::record_if_discarded(old);
}

extern "C" {

COWHERD_HOOK void* malloc(size_t size) noexcept { return observed(next_malloc(size), size); }

COWHERD_HOOK void free(void* block) noexcept { observed_free(block); }

// C23's, which an allocator that has them would serve without calling free().
COWHERD_HOOK void free_sized(void* block, size_t) noexcept { observed_free(block); }
COWHERD_HOOK void free_aligned_sized(void* block, size_t, size_t) noexcept { observed_free(block); }

COWHERD_HOOK void* calloc(size_t count, size_t size) noexcept {
  void* block = next_calloc(count, size);
  return block != nullptr ? observed(block, count * size) : nullptr;
}

COWHERD_HOOK void* realloc(void* block, size_t size) noexcept {
  return observed_realloc(block, size);
}

COWHERD_HOOK void* reallocarray(void* block, size_t count, size_t size) noexcept {
  size_t bytes = 0;
  if (!__builtin_mul_overflow(count, size, &bytes)) return observed_realloc(block, bytes);
  errno = ENOMEM;
  return nullptr;
}

COWHERD_HOOK int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  const int error = next_posix_memalign(block, alignment, size);
  if (error == 0) observed(*block, size);
  return error;
}

COWHERD_HOOK void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return observed(next_aligned_alloc(alignment, size), size);
}

COWHERD_HOOK void* memalign(size_t alignment, size_t size) noexcept {
  return observed(next_memalign(alignment, size), size);
}

COWHERD_HOOK void* valloc(size_t size) noexcept { return observed(next_valloc(size), size); }

COWHERD_HOOK void* pvalloc(size_t size) noexcept { return observed(next_pvalloc(size), size); }

}  // extern "C"

}  // namespace cowherd::preload
