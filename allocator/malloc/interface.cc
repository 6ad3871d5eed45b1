// The C functions that allocate, each with glibc's answer to every corner case.

#include <malloc.h>

#include <cerrno>
#include <cstdlib>

#include "allocator/malloc/blocks.h"

namespace cowherd::dropin {
namespace {

/// On overflow, a size that is refused.
size_t product(size_t count, size_t size) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

void* resize(void* block, size_t bytes) {
  if (block == nullptr) return allocate(bytes);
  if (bytes != 0) return reallocate(block, bytes);
  release(block);
  return nullptr;
}

void* allocate_rounding_alignment(size_t alignment, size_t bytes) {
  if (alignment <= SIZE_MAX / 2 + 1) return allocate_aligned(bytes, std::bit_ceil(alignment));
  errno = EINVAL;
  return nullptr;
}

}  // namespace

extern "C" {

COWHERD_EXPORT void* malloc(size_t bytes) noexcept { return allocate(bytes); }

COWHERD_EXPORT void free(void* block) noexcept { release(block); }

COWHERD_EXPORT void* calloc(size_t count, size_t size) noexcept {
  return allocate_zeroed(product(count, size));
}

COWHERD_EXPORT void* realloc(void* block, size_t bytes) noexcept { return resize(block, bytes); }

COWHERD_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
  return resize(block, product(count, size));
}

COWHERD_EXPORT void* memalign(size_t alignment, size_t bytes) noexcept {
  return allocate_rounding_alignment(alignment, bytes);
}

COWHERD_EXPORT void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return allocate_rounding_alignment(alignment, bytes);
}

COWHERD_EXPORT int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* block = allocate_aligned(bytes, alignment);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

COWHERD_EXPORT void* valloc(size_t bytes) noexcept {
  return allocate_aligned(bytes, os::page_size());
}

/// An aligned block is a whole number of alignments long already.
COWHERD_EXPORT [[gnu::alias("valloc")]] void* pvalloc(size_t bytes) noexcept;

COWHERD_EXPORT size_t malloc_usable_size(void* block) noexcept { return usable_size(block); }

COWHERD_EXPORT int malloc_trim(size_t /*pad*/) noexcept { return heap::trim() ? 1 : 0; }

// Programs that wrap malloc call glibc's under these names, and pass the blocks to the rest.
COWHERD_EXPORT void* __libc_malloc(size_t bytes) { return allocate(bytes); }
COWHERD_EXPORT void __libc_free(void* block) { release(block); }
COWHERD_EXPORT void* __libc_calloc(size_t count, size_t size) {
  return allocate_zeroed(product(count, size));
}
COWHERD_EXPORT void* __libc_realloc(void* block, size_t bytes) { return resize(block, bytes); }
COWHERD_EXPORT void* __libc_memalign(size_t alignment, size_t bytes) {
  return allocate_rounding_alignment(alignment, bytes);
}

}  // extern "C"

}  // namespace cowherd::dropin
