// The write barrier's side table, which all the heaps of a process share, so that a barrier needs
// nothing but the address that it stores to.
//
// Each word of an object that has survived a collection has a set bit: it is watched. The first
// store clears the bit and flags the word's card, and so remembers it. A clear bit costs nothing
// more, whether its word is remembered or its object is new. Nothing here takes a lock or memory.
#pragma once

#include <atomic>

#include "allocator/bitmap.h"
#include "allocator/region_table.h"
#include "allocator/segments.h"

namespace cowherd::gc::watch {

inline constexpr size_t kCardBytes = kWordBits * sizeof(void*);
inline constexpr size_t kDeckBytes = kWordBits * kCardBytes;
static_assert(kSegmentAlignment == 32 * kDeckBytes, "no word of any level belongs to two heaps");

struct Region {
  std::atomic<uint64_t> watched[kRegionBytes / kCardBytes];        ///< A bit per word.
  std::atomic<uint64_t> flagged_cards[kRegionBytes / kDeckBytes];  ///< A bit per card.
  std::atomic<uint32_t> flagged_decks[kRegionBytes / kSegmentAlignment];
};

extern RegionTable<Region> regions;

/// Call before the first heap is made, and not from two threads at once.
[[nodiscard]] bool open();

inline std::atomic<uint64_t>& bits_of(uintptr_t card) {
  return regions.at(card).watched[card % kRegionBytes / kCardBytes];
}

/// Calls `visit(card, mask)` for each card that has words in the range.
template <typename Visit>
void for_each_card(uintptr_t begin, uintptr_t end, Visit visit) {
  for_each_word({begin / sizeof(void*), end / sizeof(void*)},
                [&](size_t index, uint64_t mask) { visit(index * kCardBytes, mask); });
}

/// Only while the heap's threads are stopped.
inline void start(uintptr_t begin, uintptr_t end) {
  for_each_card(begin, end, [](uintptr_t card, uint64_t mask) {
    std::atomic<uint64_t>& bits = bits_of(card);
    const uint64_t before = bits.load(std::memory_order_relaxed);
    if ((before & mask) != mask) bits.store(before | mask, std::memory_order_relaxed);
  });
}

/// The same as `remember`, for some words of a card. Only while the heap's threads are stopped.
inline void keep(uintptr_t card, uint64_t words) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  Region& region = regions.at(card);
  const size_t offset = card % kRegionBytes;
  auto& decks = region.flagged_decks[offset / kSegmentAlignment];
  auto& cards = region.flagged_cards[offset / kDeckBytes];
  auto& watched = region.watched[offset / kCardBytes];
  decks.store(decks.load(kRelaxed) | 1U << offset / kDeckBytes % 32, kRelaxed);
  cards.store(cards.load(kRelaxed) | bit_of(offset / kCardBytes), kRelaxed);
  watched.store(watched.load(kRelaxed) & ~words, kRelaxed);
}

/// For slots about to be allocated, whose bits the last objects in them may have left set.
inline void stop(uintptr_t begin, uintptr_t end) {
  for_each_card(begin, end, [](uintptr_t card, uint64_t mask) {
    std::atomic<uint64_t>& bits = bits_of(card);
    if ((bits.load(std::memory_order_relaxed) & mask) == 0) return;
    if (mask == ~uint64_t{0}) return bits.store(0, std::memory_order_relaxed);
    bits.fetch_and(~mask, std::memory_order_relaxed);
  });
}

/// Whether any word in the range is not watched.
[[nodiscard]] bool has_gap(uintptr_t begin, uintptr_t end);

void flag(uintptr_t card);
void remember(uintptr_t word);
/// Gives the OS the part of the table that lies wholly within free memory.
void purge(uintptr_t start, size_t bytes);

/// Unflags the flagged cards in the range, which consists of whole decks, and calls
/// `visit(deck, cards)` with a bit for each. Only while the heap's threads are stopped.
template <typename Visit>
void take_flagged(uintptr_t begin, uintptr_t end, Visit visit) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  for (uintptr_t at = begin; at < end; at = align_up(at + 1, kSegmentAlignment)) {
    // A segment may reach into a region in which no block has yet been made.
    if (regions.find(at) == nullptr) continue;
    Region& region = regions.at(at);
    std::atomic<uint32_t>& decks = region.flagged_decks[at % kRegionBytes / kSegmentAlignment];
    for_each_bit(decks.load(kRelaxed), 0, [&](size_t index) {
      const uintptr_t deck = align_down(at, kSegmentAlignment) + index * kDeckBytes;
      if (deck < begin || deck >= end) return;
      decks.store(decks.load(kRelaxed) & ~(1U << index), kRelaxed);
      visit(deck, region.flagged_cards[deck % kRegionBytes / kDeckBytes].exchange(0, kRelaxed));
    });
  }
}

}  // namespace cowherd::gc::watch
