#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/mman.h>

#include <map>
#include <random>
#include <vector>

#include "allocator/bin.h"
#include "allocator/os/size_text.h"
#include "tests/allocator/test_heap.h"

namespace cowherd::testing {
namespace {

size_t resident_bytes(uintptr_t start, size_t bytes) {
  std::vector<unsigned char> pages(bytes / getpagesize());
  if (mincore(reinterpret_cast<void*>(start), bytes, pages.data()) != 0) return 0;
  return std::ranges::count_if(pages, [](int page) { return (page & 1) != 0; }) * getpagesize();
}

TEST(SizeText, ReadsSizesAsPeopleTypeThem) {
  for (const char* text : {"65536", "64k", "64K", "64KiB", " 64 kB ", "0.0625M"}) {
    EXPECT_EQ(parse_size(text), 65536U) << text;
  }
  for (const char* text : {"", "k", "-1", "64q", "1,5M", "99999999999999999999999"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(SizeClasses, AreTheSmallestThatFitAndKeepAlignment) {
  for (size_t bytes = 1; bytes <= largest_slot_size(kMaxPageSize); ++bytes) {
    const SizeClass size_class = size_class_of(bytes);
    const size_t slot = slot_size_of(size_class);
    ASSERT_GE(slot, bytes);
    ASSERT_TRUE(size_class == 0 || slot_size_of(size_class - 1) < bytes) << bytes;
    ASSERT_LE(slot - bytes, std::max<size_t>(15, bytes / 8));
    ASSERT_EQ(slot % (bytes & -bytes), 0U) << bytes;
  }
}

TEST(SlotBitmap, FindsTheRunsThatAPlainSearchFinds) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, uint8_t>>& ranges, uint8_t from) {
    constexpr size_t kSlots = 300;
    uint64_t words[words_for(kSlots)] = {};
    const SlotBitmap bitmap(words, kSlots);
    std::vector<bool> model(kSlots);
    for (const auto& [begin, length] : ranges) {
      const SlotRange range{begin, size_t{begin} + length % 40};
      length % 2 == 0 ? bitmap.set(range) : bitmap.clear(range);
      for (size_t slot = range.begin; slot < range.end; ++slot) model[slot] = length % 2 == 0;
    }
    size_t begin = from;
    while (begin < kSlots && model[begin]) ++begin;
    size_t end = begin;
    while (end < kSlots && !model[end] && end - begin < 100) ++end;
    const SlotRange run = bitmap.next_clear_run({from, kSlots}, 100);
    RC_ASSERT(run.begin == begin);
    RC_ASSERT(run.end == end);
    RC_ASSERT(bitmap.count() == static_cast<size_t>(std::count(model.begin(), model.end(), true)));
  }));
}

TEST(PageHeap, FindsEverySlotOfEveryClassAtEveryPageSize) {
  for (size_t page_size = kMinPageSize; page_size <= kMaxPageSize; page_size *= 4) {
    TestHeap heap(page_size);
    for (SizeClass size_class = 0; slot_size_of(size_class) <= 2 * page_size; ++size_class) {
      Span& span = *heap.pages.allocate_slots(size_class);
      for (SlotIndex slot = 0; slot < span.slot_count; ++slot) {
        ASSERT_EQ(span.slot_of(span.address_of(slot)), slot);
        ASSERT_EQ(span.slot_of(span.address_of(slot + 1) - 1), slot);
      }
      EXPECT_EQ(heap.map.find(span.start + span.extent - 1), &span);
      EXPECT_NE(heap.map.find(span.start + span.extent), &span);
      heap.pages.release(span);
    }
    EXPECT_EQ(heap.map.find(address_of(&page_size)), nullptr);
    EXPECT_EQ(heap.map.find(UINTPTR_MAX), nullptr);
  }
}

/// Random allocation, release and trimming, against a record of what each span was filled with.
void churn(TestHeap& heap, unsigned seed, bool may_fail) {
  std::mt19937 random(seed);
  std::map<uintptr_t, std::pair<Span*, unsigned char>> live;
  for (int step = 0; step < 1500; ++step) {
    if (random() % 5 < 3 && live.size() < 100) {
      const size_t alignment = size_t{1} << random() % 23;
      const bool large = random() % 2 == 0;
      Span* span = large ? heap.pages.allocate_large(1 + random() % (8 << random() % 20), alignment)
                         : heap.pages.allocate_slots(random() % 40);
      if (span == nullptr && may_fail) continue;
      ASSERT_NE(span, nullptr);
      ASSERT_EQ(span->start % (large ? alignment : heap.pages.page_size()), 0U);
      const auto after = live.lower_bound(span->start);
      ASSERT_TRUE(after == live.end() || after->first >= span->end());
      ASSERT_TRUE(after == live.begin() || std::prev(after)->second.first->end() <= span->start);
      auto* bytes = reinterpret_cast<unsigned char*>(span->start);
      ASSERT_TRUE(!span->zeroed || (bytes[0] == 0 && bytes[span->bytes - 1] == 0));
      bytes[0] = bytes[span->bytes - 1] = 1 + step % 255;
      live[span->start] = {span, bytes[0]};
    } else if (!live.empty()) {
      const auto victim = std::next(live.begin(), random() % live.size());
      const auto [span, mark] = victim->second;
      ASSERT_EQ(*reinterpret_cast<unsigned char*>(span->start), mark);
      ASSERT_EQ(*reinterpret_cast<unsigned char*>(span->end() - 1), mark);
      heap.pages.release(*span);
      ASSERT_EQ(heap.map.find(victim->first), nullptr);
      live.erase(victim);
    }
    if (step % 50 == 0) heap.pages.trim(random() % kMiB, random() % (16 * kMiB));
    if (step % 10 == 0) heap.pages.verify();
  }
  for (const auto& [start, entry] : live) heap.pages.release(*entry.first);
  heap.pages.trim(0);
  heap.pages.verify();
  EXPECT_EQ(heap.pages.segments().total_bytes(), 0U);
}

TEST(PageHeap, NeverOverlapsOrLosesPagesFromEitherSource) {
  for (const PageSource source : {PageSource::kMmap, PageSource::kMalloc}) {
    for (const size_t page_size : {4 * kKiB, 32 * kKiB, kMiB}) {
      TestHeap heap(page_size, source);
      churn(heap, page_size, false);
    }
  }
}

TEST(PageHeap, GoesOnWorkingWhenMmapFails) {
  TestHeap heap(16 * kKiB);
  static int calls = 0;
  os::kernel.mmap = [](void* address, size_t bytes, int protection, int flags, int file, off_t at) {
    return ++calls % 5 < 3 ? MAP_FAILED : mmap(address, bytes, protection, flags, file, at);
  };
  churn(heap, 1, true);
  os::kernel.mmap = mmap;
  EXPECT_GT(calls, 20);
  EXPECT_EQ(heap.pages.allocate_large(SIZE_MAX), nullptr);
}

TEST(PageHeap, UsesNoPageSmallerThanTheOperatingSystems) {
  os::kernel.getpagesize = [] { return 64 << 10; };
  {
    TestHeap heap(4 * kKiB);
    EXPECT_EQ(heap.pages.page_size(), 64 * kKiB);
    churn(heap, 2, false);
  }
  os::kernel.getpagesize = getpagesize;
}

TEST(PageHeap, ReturnsEmptyPagesAndHolesToTheOperatingSystem) {
  TestHeap heap(256 * kKiB);
  Span& kept = *heap.pages.allocate_slots(size_class_of(64));
  Span& freed = *heap.pages.allocate_large(kMiB);
  const uintptr_t start = freed.start;
  fill(kept.start, kept.bytes, 1);
  fill(start, kMiB, 1);
  heap.pages.release(freed);
  heap.pages.trim(256 * kKiB);
  EXPECT_EQ(resident_bytes(start, kMiB), 256 * kKiB);
  heap.pages.trim(0);
  EXPECT_EQ(resident_bytes(start, kMiB), 0U);

  kept.allocated().set(SlotIndex{2000});
  kept.purge_holes();
  EXPECT_EQ(resident_bytes(kept.start, kept.bytes), os::page_size());
  EXPECT_EQ(*reinterpret_cast<char*>(kept.address_of(2000)), 1);
}

TEST(Bin, GivesTheFullestSpanFirst) {
  TestHeap heap(64 * kKiB);
  Bin bin;
  for (const uint32_t used : {500, 10, 1020, 1024, 900}) {
    Span& span = *heap.pages.allocate_slots(size_class_of(64));
    span.bin = &bin;
    span.used = used;
    bin.file(span);
  }
  bin.verify();
  EXPECT_EQ(bin.take_fullest(Bin::kBuckets - 1)->used, 900U);
  EXPECT_EQ(bin.take_fullest()->used, 1020U);
  EXPECT_EQ(bin.take_fullest()->used, 500U);
  EXPECT_EQ(bin.take_fullest()->used, 10U);
  EXPECT_EQ(bin.take_fullest(), nullptr);
}

}  // namespace
}  // namespace cowherd::testing
