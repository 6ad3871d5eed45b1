// Allocation, generations, incremental marking, compaction and limits.
#include <sys/resource.h>

#include <cstring>
#include <fstream>

#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

constexpr size_t kMiB = 1 << 20;

TEST(Allocation, GivesZeroedAlignedMemoryOfEverySizeAgainAndAgain) {
  TestHeap gc({.nursery_size = 64 << 10});
  for (int round = 0; round < 3; ++round) {
    for (size_t bytes = 0; bytes < 5 * kMiB; bytes += 1 + bytes / 5) {
      auto* object = static_cast<char*>(cow_alloc(gc.thread, gc.bytes_type, bytes));
      ASSERT_EQ(reinterpret_cast<uintptr_t>(object) % (bytes % 16 == 0 && bytes != 0 ? 16 : 8), 0);
      ASSERT_EQ(std::count(object, object + bytes, 0), bytes);
      std::memset(object, 0xff, bytes);
    }
  }
  EXPECT_GT(gc.stats().total_freed_objects, 0);
}

TEST(Allocation, RefusesAnAbsurdSizeAndGoesOn) {
  const TestHeap gc;
  for (const size_t bytes : {SIZE_MAX, SIZE_MAX - 4095, size_t{1} << 47}) {
    EXPECT_EQ(cow_alloc(gc.thread, gc.bytes_type, bytes), nullptr);
  }
  EXPECT_NE(gc.node(), nullptr);
}

TEST(Allocation, GivesNullAtTheHeapLimitAndWorksOnceThereIsRoom) {
  TestHeap gc({.heap_limit = 8 * kMiB});
  EXPECT_FALSE(gc.prepend(1'000'000));
  EXPECT_GT(gc.stats().heap_live_bytes, 7 * kMiB);
  EXPECT_LE(gc.stats().heap_allocated_pages * gc.stats().heap_page_size, 8 * kMiB);
  gc.roots[0] = nullptr;
  EXPECT_TRUE(gc.prepend(200'000));
  EXPECT_EQ(sum_of(gc.root()), sum_up_to(200'000));
}

TEST(Allocation, GivesNullWhenTheKernelHasNoMoreAndWorksOnceThereIsRoom) {
  static constexpr int kIgnored = 77;
  const Outcome outcome = run_in_child([] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{pages * getpagesize() + 96 * kMiB, RLIM_INFINITY};
    rlimit in_force{};
    setrlimit(RLIMIT_AS, &limit);
    getrlimit(RLIMIT_AS, &in_force);
    if (in_force.rlim_cur != limit.rlim_cur) return kIgnored;
    TestHeap gc({.markers = 1});
    while (void** link = gc.array(100)) *link = std::exchange(gc.roots[0], link);
    const bool ran_out = gc.stats().heap_live_bytes > 16 * kMiB;
    gc.roots[0] = nullptr;
    return ran_out && gc.prepend(500'000) && sum_of(gc.root()) == sum_up_to(500'000) ? 0 : 1;
  });
  if (outcome.status == kIgnored) GTEST_SKIP() << "RLIMIT_AS is ignored, as qemu-user does";
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Roots, AStackWordKeepsAnObjectAliveAndInPlaceEvenIfInteriorAndTagged) {
  const TestHeap gc({.scan_stacks = COW_ON, .move_all = COW_ON});
  volatile uintptr_t word = reinterpret_cast<uintptr_t>(&gc.node(42)->value) + 1;
  gc.make_garbage(8 * kMiB);
  gc.collect(COW_COMPACT);
  EXPECT_EQ(*reinterpret_cast<uint64_t*>(word - 1), 42);
  EXPECT_TRUE(gc.alive(reinterpret_cast<void*>(word)));
}

TEST(Roots, TaggedAndForeignReferencesAreSkipped) {
  TestHeap gc;
  TestHeap other;
  other.prepend(1);
  gc.prepend(1);
  Node* tagged = gc.node();
  cow_write(gc.thread, gc.root(), &gc.root()->other, reinterpret_cast<char*>(tagged) + 1);
  gc.link(gc.root(), other.root());
  gc.roots[1] = &other;
  gc.collect(COW_COMPACT);
  EXPECT_FALSE(gc.alive(tagged));
  EXPECT_EQ(gc.root()->next, other.root());
  EXPECT_EQ(gc.roots[1], &other);
}

TEST(Roots, ACallbacksRootsMoveAndCanBeRemoved) {
  const TestHeap gc({.move_all = COW_ON});
  void* slot = gc.node(7);
  const void* before = slot;
  const cow_trace trace = [](void* data, cow_visitor* visitor) {
    cow_visit(visitor, static_cast<void**>(data));
  };
  cow_roots_add_callback(gc.heap, trace, &slot);
  gc.collect();
  EXPECT_NE(slot, before);
  EXPECT_EQ(static_cast<Node*>(slot)->value, 7);
  cow_roots_remove_callback(gc.heap, trace, &slot);
  gc.collect();
  EXPECT_FALSE(gc.alive(slot));
}

TEST(Generations, AnObjectIsOldAfterThreeCollectionsOfAnyKindAndOnlyAMajorFreesIt) {
  TestHeap gc;
  gc.prepend(1);
  unsigned age = 0;
  for (const cow_collection collection : {COW_MINOR, COW_MAJOR, COW_MINOR}) {
    EXPECT_EQ(gc.inspect(gc.root()).age, age++);
    EXPECT_FALSE(gc.inspect(gc.root()).old);
    gc.collect(collection);
  }
  EXPECT_TRUE(gc.inspect(gc.root()).old);
  const void* object = std::exchange(gc.roots[0], nullptr);
  gc.collect(COW_MINOR);
  EXPECT_TRUE(gc.alive(object));
  gc.collect(COW_MAJOR);
  EXPECT_FALSE(gc.alive(object));
}

TEST(Generations, AnOldObjectStaysRememberedWhileItRefersToAYoungOne) {
  TestHeap gc;
  gc.prepend(1);
  gc.collect(COW_MINOR, 3);
  EXPECT_FALSE(gc.inspect(gc.root()).remembered);
  gc.link(gc.root(), gc.node(5));
  gc.collect(COW_MINOR, 2);
  EXPECT_TRUE(gc.inspect(gc.root()).remembered);
  gc.collect(COW_MINOR, 2);
  EXPECT_FALSE(gc.inspect(gc.root()).remembered);
  EXPECT_TRUE(gc.inspect(gc.root()->next).old);
}

TEST(Generations, OldGarbageBringsMajorCollectionsThatKeepTheHeapBounded) {
  TestHeap gc({.initial_size = kMiB, .growth_step = kMiB, .nursery_size = 64 << 10});
  size_t most = 0;
  for (size_t round = 0; round < 200; ++round) {
    gc.roots[round % 8] = nullptr;
    gc.prepend(5000, round % 8);
    most = std::max<size_t>(most, gc.stats().heap_bytes);
  }
  EXPECT_GT(gc.stats().major_gc_count, 5);
  EXPECT_LT(most, 4 * kMiB);  // Of 24 MB allocated, 1 MB is live.
}

TEST(Growth, CapacityIsLiveBytesTimesTheFactorOrPlusTheStep) {
  for (const double factor : {1.0, 1.8}) {
    TestHeap gc({.initial_size = 1, .growth_factor = factor, .growth_step = kMiB});
    gc.prepend(200'000);
    gc.collect();
    const double live = 200'000 * sizeof(Node);
    EXPECT_NEAR(gc.stats().heap_capacity, std::max(live * factor, live + kMiB), 1);
  }
}

TEST(Incremental, MarksInBoundedStepsAndSeesAReferenceMovedBehindItsBack) {
  TestHeap gc;
  gc.prepend(10'000);
  gc.collect(COW_MAJOR, 3);
  Node* last_but_one = gc.root();
  while (last_but_one->next->next != nullptr) last_but_one = last_but_one->next;
  Node* last = last_but_one->next;

  gc.collect(COW_MAJOR | COW_INCREMENTAL);
  cow_collect_step(gc.thread, 100);
  ASSERT_TRUE(gc.inspect(gc.root()).marked);
  ASSERT_FALSE(gc.inspect(last).marked);
  cow_write(gc.thread, gc.root(), &gc.root()->other, last);
  gc.link(last_but_one, nullptr);
  size_t steps = 0;
  while (cow_collect_step(gc.thread, 100)) ++steps;
  EXPECT_GT(steps, 50);
  EXPECT_EQ(gc.stats().major_gc_count, 4);
  EXPECT_TRUE(gc.alive(last));
}

TEST(Incremental, ALazySweepFreesLater) {
  TestHeap gc;
  gc.prepend(100'000);
  gc.collect(COW_MAJOR, 3);
  gc.roots[0] = nullptr;
  gc.collect(COW_MAJOR | COW_LAZY_SWEEP);
  EXPECT_EQ(gc.stats().heap_live_slots, 100'000);
  while (cow_collect_step(gc.thread, 1000)) continue;
  EXPECT_EQ(gc.stats().heap_live_slots, 0);
}

// Everything survives, so minor collections promote at once and leave no field remembered.
TEST(Incremental, KeepsWhatIsPromotedBehindItsBack) {
  constexpr size_t kWidth = 50'000;
  TestHeap gc({.nursery_size = 64 << 10});
  void** wide = gc.array(kWidth);
  gc.roots[1] = wide;
  gc.prepend(300'000);
  gc.collect(COW_MAJOR, COW_OLD_AGE);
  gc.collect(COW_INCREMENTAL);
  for (size_t index = 0; index < kWidth; ++index) {
    cow_write(gc.thread, wide, wide + index, gc.node());
  }
  while (cow_collect_step(gc.thread, SIZE_MAX)) {
  }
  EXPECT_EQ(gc.stats().heap_live_slots, 300'000 + kWidth + 1);
}

TEST(Incremental, ADeadObjectThatWaitsToBeSweptIsNotTraced) {
  static int traces;
  TestHeap gc;
  const auto trace = [](void* object, cow_visitor* visitor) {
    ++traces;
    cow_visit(visitor, static_cast<void**>(object));
  };
  gc.roots[0] = cow_alloc(gc.thread, gc.add_type({.name = "Traced", .trace = trace}), sizeof(Node));
  gc.collect(COW_MINOR, COW_OLD_AGE);
  gc.link(gc.root(), gc.node());
  gc.roots[0] = nullptr;
  gc.collect(COW_MAJOR | COW_LAZY_SWEEP);
  traces = 0;
  gc.collect(COW_MINOR);
  EXPECT_EQ(traces, 0);
}

TEST(Disabling, NestsAndLeavesRequestsWorking) {
  const TestHeap gc({.nursery_size = 64 << 10});
  cow_disable(gc.heap);
  cow_disable(gc.heap);
  cow_enable(gc.heap);
  gc.make_garbage(kMiB);
  EXPECT_EQ(gc.stats().count, 0);
  gc.collect();
  EXPECT_EQ(gc.stats().count, 1);
  cow_enable(gc.heap);
  gc.make_garbage(kMiB);
  EXPECT_GT(gc.stats().count, 2);
}

TEST(Accounting, MallocedMemoryThatObjectsOwnBringsCollections) {
  static cow_heap* heap;
  static size_t owned;
  const TestHeap gc({.malloc_limit = 4 * kMiB});
  heap = gc.heap;
  const auto release = [](void*) { cow_account_malloc(heap, -ptrdiff_t{kMiB}), owned -= kMiB; };
  const cow_type owner = gc.add_type({.name = "Owner", .finalize = release});
  for (int each = 0; each < 200; ++each) {
    cow_alloc(gc.thread, owner, 8);
    cow_account_malloc(gc.heap, kMiB);
    ASSERT_LE(owned += kMiB, 6 * kMiB);
  }
}

TEST(Compaction, ReturnsSparsePagesAndLeavesPinnedAndImmovableObjects) {
  TestHeap gc;
  const cow_type immovable = gc.add_type({.name = "Immovable", .immovable = true});
  void* fixed = gc.roots[1] = cow_alloc(gc.thread, immovable, 8);
  gc.prepend(400'000);
  gc.thin_out(20);
  const uint64_t sum = sum_of(gc.root());
  Node* pinned = gc.root()->next;
  cow_pin(gc.heap, pinned);
  gc.collect(COW_COMPACT);
  EXPECT_EQ(sum_of(gc.root()), sum);
  EXPECT_EQ(gc.root()->next, pinned);
  EXPECT_TRUE(gc.inspect(pinned).pinned);
  EXPECT_EQ(gc.roots[1], fixed);
  EXPECT_LT(gc.stats().heap_bytes, gc.stats().heap_live_bytes + 4 * gc.stats().heap_page_size);
}

TEST(Compaction, RunsByItselfPastTheThreshold) {
  TestHeap gc({.nursery_size = 256 << 10, .compact_threshold = 0.5});
  gc.prepend(400'000);
  gc.thin_out(20);
  gc.collect();
  EXPECT_EQ(gc.stats().compact_count, 0);
  gc.make_garbage(kMiB);
  EXPECT_EQ(gc.stats().compact_count, 1);
}

TEST(Shapes, AListAndAnArrayOfTenMillionNeedNoRecursion) {
  constexpr size_t kCount = 10'000'000 / kShrink;
  TestHeap gc;
  gc.prepend(kCount);
  void** array = gc.array(kCount);
  gc.roots[1] = array;
  Node* each = gc.root();
  for (size_t index = 0; index < kCount; ++index, each = each->next) array[index] = each;
  gc.collect();
  gc.roots[0] = nullptr;
  for (size_t index = 0; index < kCount; index += 1000) {
    cow_write(gc.thread, array, array + index, gc.node(1));
  }
  gc.make_garbage(16 * kMiB);
  gc.collect();
  EXPECT_EQ(gc.stats().heap_live_slots,
            kCount + kCount / 1000);  // All but the head, and the array.
  EXPECT_EQ(sum_of(static_cast<Node*>(array[1])), sum_up_to(kCount - 1));
}

TEST(Shapes, AHugeArrayKeepsTheYoungObjectsOfItsFirstStores) {
  constexpr size_t kCount = 1'000'000;
  TestHeap gc;
  gc.prepend(1000);
  void** array = gc.array(kCount);
  gc.roots[1] = array;
  for (size_t index = 0; gc.root() != nullptr; index += kCount / 1000) {
    array[index] = std::exchange(gc.roots[0], gc.root()->next);
    gc.link(static_cast<Node*>(array[index]), nullptr);
  }
  gc.make_garbage(16 * kMiB);
  ASSERT_GT(gc.stats().minor_gc_count, 2);
  for (size_t each = 0; each < 1000; ++each) {
    ASSERT_EQ(sum_of(static_cast<Node*>(array[each * kCount / 1000])), 1000 - each);
  }
}

TEST(Shapes, ShortLivedHugeArraysAreFreed) {
  TestHeap gc;
  for (int each = 0; each < 100; ++each) {
    gc.roots[0] = gc.array(1'000'000);
    ASSERT_LT(gc.stats().heap_live_bytes, 100 * kMiB);
  }
}

TEST(Shapes, ManyRootsMakeMinorCollectionsRarer) {
  const TestHeap gc({.nursery_size = kMiB});
  std::vector<void*> roots(1'000'000, gc.node());
  cow_roots_add(gc.heap, roots.data(), roots.size());
  gc.make_garbage(50 * kMiB);
  EXPECT_LT(gc.stats().minor_gc_count, 6);
}

}  // namespace
}  // namespace cowherd::testing
