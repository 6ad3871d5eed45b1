// The counted heap through its C interface: limits, misuse, and what it costs after a fork.
#include <cowherd/counted.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/single_threaded.h>

#include <csignal>
#include <set>

#include "allocator/os/memory.h"
#include "allocator/os/pagemap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;

cow_type new_type(uint64_t reference_mask = 0) {
  cow_type_info info{};
  info.name = "thing";
  info.reference_mask = reference_mask;
  return cow_counted_type_register(&info);
}

void** new_cell(cow_type type, void* next, size_t bytes = 16) {
  auto** cell = static_cast<void**>(cow_counted_alloc(type, bytes));
  if (cell != nullptr) *cell = next;
  return cell;
}

size_t live_objects() { return cow_counted_heap_stats().live_objects; }

/// How many of the OS pages that hold these objects a relative no longer shares.
size_t private_pages(const std::vector<void*>& objects) {
  std::set<uintptr_t> pages;
  for (const void* object : objects) pages.insert(align_down(address_of(object), os::page_size()));
  const os::Pagemap pagemap = os::Pagemap::of_this_process();
  return std::ranges::count_if(pages, [&](uintptr_t page) {
    os::PagemapEntry entry{};
    return !pagemap.read(page, {&entry, 1}) || entry.private_anonymous();
  });
}

TEST(CountedHeap, PassesOverValuesThatAreNotItsObjects) {
  alignas(8) static char outside[8];
  cow_release(cow_retain(outside));  // Before there is a heap.
  EXPECT_EQ(cow_counted_collect(), 0);
  auto* object = reinterpret_cast<char*>(new_cell(new_type(1), outside));
  for (void* value : std::initializer_list<void*>{nullptr, outside, object + 1}) {
    cow_release(value);
    EXPECT_EQ(cow_reference_count(cow_retain(value)), 0);
  }
  EXPECT_EQ(cow_reference_count(cow_retain(object + 8)), 2);
  cow_release(object);
  cow_release(object + 8);
  EXPECT_EQ(live_objects(), 0);
}

TEST(CountedHeap, CountsPastSixteenBits) {
  constexpr size_t kMany = 200'000;
  void* object = new_cell(new_type(), nullptr);
  cow_counted_weak* weak = cow_counted_weak_new(object);
  for (size_t count = 2; count <= kMany; ++count) {
    cow_counted_weak_copy(weak);
    ASSERT_EQ(cow_reference_count(cow_retain(object)), count);
  }
  for (size_t count = kMany; count > 0; --count) {
    ASSERT_EQ(cow_reference_count(object), count);
    cow_release(object);
  }
  EXPECT_EQ(cow_counted_weak_lock(weak), nullptr);
  for (size_t count = kMany; count > 1; --count) cow_counted_weak_free(weak);
  EXPECT_EQ(live_objects(), 1);
  cow_counted_weak_free(weak);
  EXPECT_EQ(live_objects(), 0);
}

TEST(CountedHeap, CollectsACycleWhoseCountHasOverflowed) {
  constexpr size_t kFields = 65'536;
  cow_type_info info{};
  info.references_from = COW_FROM_START;
  const cow_type type = cow_counted_type_register(&info);
  for (int round = 0; round < 2; ++round) {  // The second gets the count of the first.
    auto** array = static_cast<void**>(cow_counted_alloc(type, kFields * sizeof(void*)));
    for (size_t index = 0; index < kFields; ++index) cow_assign(array + index, array);
    EXPECT_EQ(cow_counted_collect(), 0);
    EXPECT_EQ(cow_reference_count(array), kFields + 1);
    cow_release(array);
    EXPECT_EQ(cow_counted_collect(), 1);
  }
}

TEST(CountedHeap, FreesALongChainAndALongRingWithoutRecursion) {
  constexpr size_t kLength = 300'000;
  const cow_type type = new_type(1);
  for (const bool ring : {false, true}) {
    void** last = new_cell(type, nullptr);
    void** first = last;
    for (size_t length = 1; length < kLength; ++length) first = new_cell(type, first);
    if (ring) cow_assign(last, first);
    cow_release(first);
    EXPECT_EQ(live_objects(), ring ? kLength : 0);
    EXPECT_EQ(cow_counted_collect(), ring ? kLength : 0);
    if (!ring) {
      EXPECT_LT(cow_counted_heap_stats().heap_bytes, 2 * kMiB);
    }
  }
  cow_counted_trim();
  EXPECT_EQ(cow_counted_heap_stats().heap_bytes, 0);
}

TEST(CountedHeap, CollectsCyclesByItselfAsItGrows) {
  const cow_type type = new_type(1);
  std::vector<void*> survivors(1000);  // One on nearly every page.
  for (size_t turn = 0; turn < 40 * kMiB / 256; ++turn) {
    if (__libc_single_threaded == 0) cow_counted_enter();  // A sanitizer may have a thread.
    void** cell = new_cell(type, nullptr, 256);
    *cell = cell;
    if (turn % 100 == 0) cow_assign(&survivors[turn / 100 % survivors.size()], cell);
    if (__libc_single_threaded == 0) cow_counted_leave();
  }
  EXPECT_LT(cow_counted_heap_stats().heap_bytes, 8 * kMiB);
}

TEST(CountedHeap, ReturnsNullAtItsLimitAndRecovers) {
  setenv("COWHERD_GC_HEAP_LIMIT", "1M", 1);
  const cow_type type = new_type(1);
  EXPECT_EQ(cow_counted_alloc(type, SIZE_MAX), nullptr);
  void** list = nullptr;
  while (void** cell = new_cell(type, list, 64)) list = cell;
  EXPECT_EQ(live_objects(), kMiB / 64);
  cow_release(list);
  EXPECT_NE(cow_counted_alloc(type, kMiB), nullptr);
}

TEST(CountedHeap, SaysWhyItRefusesAType) {
  setenv("COWHERD_GC_PAGE_SIZE", "3k", 1);
  EXPECT_EQ(new_type(), 0);
  EXPECT_THAT(cow_last_error(), HasSubstr("COWHERD_GC_PAGE_SIZE"));
  unsetenv("COWHERD_GC_PAGE_SIZE");
  cow_type_info info{};
  info.conservative = true;
  EXPECT_EQ(cow_counted_type_register(&info), 0);
  EXPECT_THAT(cow_last_error(), HasSubstr("conservative"));
}

TEST(CountedHeap, NamesMisuse) {
  const auto message = [](void (*misuse)(void** cell)) {
    const Outcome outcome = run_in_child([&] {
      (void)new_cell(new_type(), nullptr);
      return misuse(new_cell(new_type(0b11), nullptr)), 0;
    });
    return outcome.status == 128 + SIGABRT ? outcome.err : "no abort";
  };
  EXPECT_THAT(message([](void** cell) { cow_release(cell), cow_release(cell); }),
              HasSubstr("released more often than retained"));
  EXPECT_THAT(message([](void** cell) { cow_release(cell), cow_retain(cell); }),
              HasSubstr("cow_retain: the thing at"));
  EXPECT_THAT(message([](void** cell) { cell[0] = cell[1] = cell, cow_counted_collect(); }),
              HasSubstr("a thing has more references than counts"));
  EXPECT_THAT(message([](void** /*cell*/) { cow_counted_alloc(99, 8); }),
              HasSubstr("99 is not from cow_counted_type_register"));
  EXPECT_THAT(message([](void** /*cell*/) { cow_counted_leave(); }), HasSubstr("without"));
}

TEST(CountedSharing, AChildCountsCollectsFreesAndAllocatesWithoutCopyingAPage) {
  const cow_type type = new_type(1);
  std::vector<void*> all(60'000);
  for (void*& object : all) object = new_cell(type, nullptr, 128);
  std::vector<void*> kept;
  for (size_t index = 0; index < all.size(); ++index) {
    index % 3 == 0 ? cow_release(all[index]) : kept.push_back(all[index]);
  }
  ASSERT_GT(private_pages(kept), 100);
  const Outcome child = run_in_child([&] {
    for (void* object : kept) {
      cow_release(cow_retain(object));
      cow_counted_weak_free(cow_counted_weak_new(object));
    }
    cow_counted_collect();
    for (size_t index = 0; index < kept.size(); index += 2) cow_release(kept[index]);
    for (size_t each = 0; each < all.size(); ++each) (void)new_cell(type, nullptr, 128);
    return printf("%zu", private_pages(kept)), fflush(stdout);
  });
  EXPECT_EQ(child.out, "0") << child.err;
}

}  // namespace
}  // namespace cowherd::testing
