// One bit per slot, kept outside the page so that changing it never un-shares the page.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace cowherd {

using SlotIndex = size_t;

struct SlotRange {
  SlotIndex begin = 0;
  SlotIndex end = 0;

  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] size_t size() const { return end - begin; }
};

inline constexpr size_t kWordBits = 64;

constexpr size_t words_for(size_t bits) { return (bits + kWordBits - 1) / kWordBits; }
constexpr uint64_t bit_of(size_t index) { return uint64_t{1} << (index % kWordBits); }
/// The lowest `count` bits, for a count from 1 to 64.
constexpr uint64_t low_bits(size_t count) { return ~uint64_t{0} >> (kWordBits - count); }

/// A store of the same value would still cost a forked process a copy of the OS page.
template <typename T>
void store_if_changed(T& place, T value) {
  if (place != value) place = value;
}

/// Calls `visit(index)` for each set bit, counting from `first`.
template <typename Visit>
void for_each_bit(uint64_t word, size_t first, Visit visit) {
  for (; word != 0; word &= word - 1) visit(first + std::countr_zero(word));
}

/// Calls `visit(range)` for each run of set bits, counting from `first`.
template <typename Visit>
void for_each_run(uint64_t word, size_t first, Visit visit) {
  while (word != 0) {
    const uint64_t carried = word + (word & -word);
    visit(SlotRange{first + std::countr_zero(word), first + std::countr_zero(carried)});
    word &= carried;
  }
}

/// Calls `visit(word_index, mask)` for each word that the range of bits overlaps.
template <typename Visit>
void for_each_word(SlotRange range, Visit visit) {
  while (!range.empty()) {
    const size_t shift = range.begin % kWordBits;
    const size_t count = std::min(range.size(), kWordBits - shift);
    visit(range.begin / kWordBits, low_bits(count) << shift);
    range.begin += count;
  }
}

/// A view of words that it does not own. Bits past its size stay clear.
class SlotBitmap {
 public:
  SlotBitmap(uint64_t* words, size_t slots) : words_(words), slots_(slots) {}

  [[nodiscard]] size_t word_count() const { return words_for(slots_); }
  [[nodiscard]] uint64_t& word(size_t index) const { return words_[index]; }

  [[nodiscard]] bool test(SlotIndex slot) const {
    return (words_[slot / kWordBits] & bit_of(slot)) != 0;
  }
  void set(SlotIndex slot) const { words_[slot / kWordBits] |= bit_of(slot); }
  void clear(SlotIndex slot) const { words_[slot / kWordBits] &= ~bit_of(slot); }
  void set(SlotRange range) const {
    for_each_word(range, [&](size_t index, uint64_t mask) { words_[index] |= mask; });
  }
  void clear(SlotRange range) const {
    for_each_word(range, [&](size_t index, uint64_t mask) { words_[index] &= ~mask; });
  }

  [[nodiscard]] size_t count() const {
    size_t total = 0;
    for (size_t index = 0; index < word_count(); ++index) total += std::popcount(words_[index]);
    return total;
  }

  /// The first set bit in the range, or the range's end.
  [[nodiscard]] SlotIndex first_set(SlotRange range) const { return first_unlike(range, 0); }

  /// The first run of clear bits within `range`, cut to `longest`; empty when there is none.
  [[nodiscard]] SlotRange next_clear_run(SlotRange range, size_t longest) const {
    const SlotIndex begin = first_unlike(range, ~uint64_t{0});
    return {begin, first_set({begin, begin + std::min(range.end - begin, longest)})};
  }

  template <typename Visit>
  void for_each_set(Visit visit) const {
    for (size_t index = 0; index < word_count(); ++index) {
      for_each_bit(words_[index], index * kWordBits, visit);
    }
  }

 private:
  [[nodiscard]] SlotIndex first_unlike(SlotRange range, uint64_t pattern) const {
    for (SlotIndex at = range.begin; at < range.end; at = (at | (kWordBits - 1)) + 1) {
      const uint64_t unlike = (words_[at / kWordBits] ^ pattern) >> (at % kWordBits);
      if (unlike != 0) return std::min<SlotIndex>(at + std::countr_zero(unlike), range.end);
    }
    return range.end;
  }

  uint64_t* words_;
  size_t slots_;
};

}  // namespace cowherd
