// Programs whose heaps would grow without end, or fail with room to spare, under a careless policy.
#include <latch>
#include <thread>

#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

constexpr size_t kKiB = 1 << 10;
constexpr size_t kMiB = 1 << 20;

TEST(Limits, ThreadsThatEachAllocateLittleStillCollect) {
  const TestHeap gc({.nursery_size = 256 * kKiB, .markers = 1});
  cow_thread_detach(gc.thread);
  for (int request = 0; request < 1000; ++request) {
    cow_thread* thread = cow_thread_attach(gc.heap);
    for (int each = 0; each < 20; ++each) cow_alloc(thread, gc.bytes_type, kKiB);
    cow_thread_detach(thread);
  }
  EXPECT_LT(gc.stats().heap_bytes, 2 * kMiB);
}

TEST(Limits, OwnedMemoryDrivesTheMarkingAndSweepingOfALargeHeap) {
  static constexpr ptrdiff_t kBuffer = 64 * kKiB;
  static constexpr size_t kCached = 1024;  // They are old by the time that they are dropped.
  static cow_heap* heap;
  static size_t buffers;
  TestHeap gc;
  heap = gc.heap;
  gc.prepend(4'000'000 / kShrink);
  const auto release = [](void*) { cow_account_malloc(heap, -kBuffer), --buffers; };
  const cow_type owner = gc.add_type({.name = "Owner", .finalize = release});
  void** cache = gc.array(kCached);
  gc.roots[1] = cache;
  size_t most = 0;
  for (size_t each = 0; each < 40 * kCached; ++each) {
    cow_write(gc.thread, cache, cache + each % kCached, cow_alloc(gc.thread, owner, 8));
    cow_account_malloc(gc.heap, kBuffer);
    most = std::max(most, ++buffers);
  }
  EXPECT_LT(most, 6 * kCached);
}

TEST(Limits, AtTheHeapLimitAChildFillsSharedHoles) {
  TestHeap gc({.heap_limit = 8 * kMiB, .markers = 1});
  gc.prepend(1'000'000);
  gc.thin_out(10);
  gc.collect();
  EXPECT_EQ(run_in_child([&] { return gc.prepend(200'000, 1) ? 0 : 1; }).status, 0);
}

TEST(Limits, AtTheHeapLimitNearlyFullPagesAreFilledWithoutACollectionEach) {
  TestHeap gc({.heap_limit = 8 * kMiB});
  gc.prepend(1'000'000);
  size_t dropped = 0;
  size_t place = 0;
  for (Node* node = gc.root(); node != nullptr && node->next != nullptr; node = node->next) {
    if (++place % 50 == 0) gc.link(node, node->next->next), ++dropped;
  }
  gc.collect();
  const uint64_t before = gc.stats().major_gc_count;
  EXPECT_TRUE(gc.prepend(dropped, 1));
  EXPECT_LE(gc.stats().major_gc_count - before, 2);
}

TEST(Limits, AChildForgetsThatOtherThreadsHadDisabledCollection) {
  const TestHeap gc({.nursery_size = 64 * kKiB, .markers = 1});
  std::latch disabled(1);
  std::latch forked(1);
  const std::jthread other([&] {
    cow_thread_attach(gc.heap);
    cow_disable(gc.heap);
    disabled.count_down();
    forked.wait();
    cow_enable(gc.heap);
  });
  const auto collects = [&] { return gc.make_garbage(kMiB), gc.stats().count != 0 ? 1 : 0; };
  disabled.wait();
  EXPECT_EQ(run_in_child(collects).status, 1);
  cow_disable(gc.heap);
  EXPECT_EQ(run_in_child(collects).status, 0);
  forked.count_down();
}

}  // namespace
}  // namespace cowherd::testing
