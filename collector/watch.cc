#include "collector/watch.h"

#include <cowherd/gc.h>

uint64_t** cow_watch_regions = nullptr;

void cow_remember(const void* word) { cowherd::gc::watch::remember(cowherd::address_of(word)); }

namespace cowherd::gc::watch {
namespace {

template <typename Word>
void set_bit(std::atomic<Word>& word, size_t index) {
  const Word bit = Word{1} << index % (8 * sizeof(Word));
  if ((word.load(std::memory_order_relaxed) & bit) == 0) word.fetch_or(bit);
}

}  // namespace

static_assert(kRegionShift == COW_REGION_SHIFT && offsetof(Region, watched) == 0);

constinit RegionTable<Region> regions;

bool open() {
  if (cow_watch_regions != nullptr) return true;
  if (!regions.open()) return false;
  cow_watch_regions = static_cast<uint64_t**>(regions.data());
  return true;
}

bool has_gap(uintptr_t begin, uintptr_t end) {
  uint64_t gaps = 0;
  for_each_card(begin, end, [&](uintptr_t card, uint64_t mask) { gaps |= mask & ~bits_of(card); });
  return gaps != 0;
}

// From the top down: a thread that skips a level, or a child forked halfway, finds the rest done.
void flag(uintptr_t card) {
  Region& region = regions.at(card);
  const size_t offset = card % kRegionBytes;
  set_bit(region.flagged_decks[offset / kSegmentAlignment], offset / kDeckBytes);
  set_bit(region.flagged_cards[offset / kDeckBytes], offset / kCardBytes);
}

void remember(uintptr_t word) {
  flag(word);
  // A third store in order, from the card's start, is taken for the filling of an array.
  constexpr uint64_t kAllButTwo = ~uint64_t{0b11};
  const uint64_t bit = bit_of(word / sizeof(void*));
  const bool filling = bit == 0b100 && bits_of(word).load(std::memory_order_relaxed) == kAllButTwo;
  bits_of(word).fetch_and(filling ? 0 : ~bit);
}

void purge(uintptr_t start, size_t bytes) {
  const size_t covered_by_a_page = os::page_size() * kWordBits;
  const uintptr_t end = align_down(start + bytes, covered_by_a_page);
  for (uintptr_t at = align_up(start, covered_by_a_page); at < end;) {
    const uintptr_t stop = std::min(end, align_up(at + 1, kRegionBytes));
    if (regions.find(at) != nullptr) os::purge(&bits_of(at), (stop - at) / kWordBits);
    at = stop;
  }
}

}  // namespace cowherd::gc::watch
