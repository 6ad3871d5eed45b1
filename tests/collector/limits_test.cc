// Programs whose heaps would grow without end, or fail with room to spare, under a careless policy.
#include <latch>
#include <thread>

#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

constexpr size_t kMiB = 1 << 20;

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

}  // namespace
}  // namespace cowherd::testing
