// Allocating, freeing and resizing a block of any size. The fast paths are here, and touch only the
// thread's cache and the page's tag. A call that gives null has set errno; the others keep it.
#pragma once

#include "allocator/malloc/heap.h"

/// For the functions that the library exports.
#define COWHERD_EXPORT [[gnu::visibility("default")]]

namespace cowherd::dropin {

inline constexpr size_t kAlignment = 16;
inline constexpr size_t kTabledBytes = largest_slot_size(kMinPageSize);

constexpr SizeClass aligned_class_of(size_t bytes) {
  return size_class_of(align_up(std::max<size_t>(bytes, 1), kAlignment));
}

inline constexpr auto kClassOfSixteenths = [] {
  std::array<uint8_t, kTabledBytes / kAlignment + 1> classes{};
  for (size_t index = 0; index < classes.size(); ++index) {
    classes[index] = aligned_class_of(index * kAlignment);
  }
  return classes;
}();

inline constexpr auto kSlotSizes = [] {
  std::array<uint32_t, kSealed + 1> sizes{};  // Zero for the tags that are no class.
  for (Tag tag = kNoSlots + 1; tag < kSealed; ++tag) sizes[tag] = slot_size_of(tag);
  return sizes;
}();

[[nodiscard]] void* allocate_slowly(size_t bytes);
void release_slowly(void* block, Tag tag);
[[nodiscard]] size_t usable_size_slowly(const void* block);

/// Null, with errno untouched, unless the thread's cache has a slot at hand.
[[gnu::always_inline]] inline void* allocate_quickly(size_t bytes) {
  if (bytes > kTabledBytes) [[unlikely]] {
    return nullptr;
  }
  return this_cache->pop(kClassOfSixteenths[(bytes + kAlignment - 1) / kAlignment]);
}

[[gnu::always_inline]] inline void* allocate(size_t bytes) {
  void* block = allocate_quickly(bytes);
  if (block == nullptr) [[unlikely]] {
    return allocate_slowly(bytes);
  }
  return block;
}

[[gnu::always_inline]] inline void release(void* block) {
  const Tag tag = page_map.find_tag(address_of(block));
  if (!this_cache->push(tag, block)) [[unlikely]] {
    release_slowly(block, tag);
  }
}

[[gnu::always_inline]] inline size_t usable_size(const void* block) {
  const size_t bytes = kSlotSizes[page_map.find_tag(address_of(block))];
  return bytes != 0 ? bytes : usable_size_slowly(block);
}

[[nodiscard]] void* allocate_zeroed(size_t bytes);
/// `alignment` is a power of two.
[[nodiscard]] void* allocate_aligned(size_t bytes, size_t alignment);
/// Neither `block` nor `bytes` is zero. On failure the block is unchanged.
[[nodiscard]] void* reallocate(void* block, size_t bytes);

}  // namespace cowherd::dropin
