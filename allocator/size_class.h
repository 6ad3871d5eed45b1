// The slot sizes that requests are rounded up to: steps of 8 bytes to 64, of 16 to 256, and then
// eight to each doubling. A request that is a multiple of a power of two gets a slot size that is
// one too, so slots are as aligned as the request implies.
#pragma once

#include <bit>
#include <cstddef>

namespace cowherd {

using SizeClass = unsigned;

constexpr SizeClass size_class_of(size_t bytes) {
  const size_t last = bytes == 0 ? 0 : bytes - 1;
  if (last < 64) return last / 8;
  if (last < 256) return 4 + last / 16;
  const int step_shift = std::bit_width(last) - 4;
  return 8 * step_shift - 28 + (last >> step_shift);
}

constexpr size_t slot_size_of(SizeClass size_class) {
  if (size_class < 8) return 8 * size_t{size_class + 1};
  if (size_class < 20) return 16 * size_t{size_class - 3};
  return size_t{9 + (size_class + 28) % 8} << ((size_class + 28) / 8 - 1);
}

inline constexpr size_t kMinPageSize = size_t{1} << 12;
inline constexpr size_t kMaxPageSize = size_t{1} << 20;

/// Requests up to this size share pages; a larger one gets a run of pages to itself.
constexpr size_t largest_slot_size(size_t page_size) { return 2 * page_size; }

inline constexpr SizeClass kSizeClasses = size_class_of(largest_slot_size(kMaxPageSize)) + 1;

/// The fewest pages, in bytes, that slots of this size fill to within an eighth.
constexpr size_t span_bytes_for(size_t slot_size, size_t page_size) {
  size_t bytes = page_size;
  while (bytes % slot_size > bytes / 8) bytes += page_size;
  return bytes;
}

static_assert(slot_size_of(size_class_of(0)) == 8 && slot_size_of(size_class_of(65)) == 80);
static_assert(slot_size_of(size_class_of(257)) == 288 && slot_size_of(size_class_of(512)) == 512);
static_assert(kSizeClasses <= 128, "a class fits in a page's tag with a bit to spare");

}  // namespace cowherd
