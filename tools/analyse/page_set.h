// Sets of pages, sparse at the scale of a huge page and dense below it.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <cstdint>
#include <map>

namespace cowherd::analyse {

inline const uint64_t kPageBytes = getpagesize();
inline const int kPageShift = std::countr_zero(static_cast<unsigned>(getpagesize()));

/// An address divided by kPageBytes.
using PageNumber = uint64_t;
/// A page number divided by kChunkPages.
using ChunkNumber = uint64_t;
inline constexpr uint64_t kChunkPages = 512;
using ChunkBits = std::bitset<kChunkPages>;

/// Addresses from `start` up to `end`.
struct Range {
  uint64_t start = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t bytes() const { return end > start ? end - start : 0; }
  [[nodiscard]] bool contains(uint64_t address) const { return start <= address && address < end; }
  [[nodiscard]] Range operator&(Range other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  [[nodiscard]] PageNumber first_page() const { return start >> kPageShift; }
  [[nodiscard]] PageNumber end_page() const { return (end + kPageBytes - 1) >> kPageShift; }
};

inline Range range_of_page(PageNumber page) { return {page * kPageBytes, (page + 1) * kPageBytes}; }
inline Range range_of_chunk(ChunkNumber chunk) {
  return {chunk * kChunkPages * kPageBytes, (chunk + 1) * kChunkPages * kPageBytes};
}

/// The pages of a chunk that a range touches.
[[nodiscard]] ChunkBits pages_in(ChunkNumber chunk, Range range);

/// The entries of a map by chunk number that a range touches.
template <class Map>
auto chunks_in(Map& map, Range range) {
  struct Entries {
    decltype(map.begin()) first, last;
    [[nodiscard]] auto begin() const { return first; }
    [[nodiscard]] auto end() const { return last; }
  };
  if (range.bytes() == 0) return Entries{map.end(), map.end()};
  return Entries{map.lower_bound(range.first_page() / kChunkPages),
                 map.upper_bound((range.end_page() - 1) / kChunkPages)};
}

/// Calls `visit` with the index of each page that is set.
void for_each_page(const ChunkBits& bits, auto&& visit) {
  for (size_t index = bits._Find_first(); index < kChunkPages; index = bits._Find_next(index)) {
    visit(index);
  }
}

struct PageSet {
  std::map<ChunkNumber, ChunkBits> chunks;

  [[nodiscard]] const ChunkBits& chunk(ChunkNumber number) const;
  [[nodiscard]] bool contains(PageNumber page) const {
    return chunk(page / kChunkPages)[page % kChunkPages];
  }
  [[nodiscard]] uint64_t bytes() const;
  /// The bytes of a range that lie on pages of the set.
  [[nodiscard]] uint64_t bytes_in(Range range) const;

  void insert(PageNumber page) { chunks[page / kChunkPages].set(page % kChunkPages); }
  void insert(Range range);
  void erase(Range range);
};

}  // namespace cowherd::analyse
