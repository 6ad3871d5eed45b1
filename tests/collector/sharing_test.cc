// What a forked child's collections cost it, by the kernel's pagemap and counters.
#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include "allocator/os/memory.h"
#include "allocator/os/pagemap.h"
#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

double private_bytes() {
  std::ifstream rollup("/proc/self/smaps_rollup");
  std::string word;
  while (rollup >> word && word != "Private_Dirty:") continue;
  double kib = 0;
  rollup >> kib;
  return kib * 1024;
}

/// A list of 200 MB of objects of 32 to 640 bytes, with 30% garbage between them.
class LargeHeap : public TestHeap {
 public:
  explicit LargeHeap(cow_heap_options options = {}) : TestHeap(options) {
    for (size_t live = 0; live < kLive; live += last_bytes_) {
      Node* made = object();
      while (last_bytes_ % 10 < 3) made = object();
      made->next = root();
      roots[0] = made;
    }
    for (const Node* each = root(); each != nullptr; each = each->next) {
      pages_.insert(align_down(address_of(each), os::page_size()));
    }
  }

  Node* object() {
    last_bytes_ = 32 + (last_bytes_ * 31 + ++made_) % 609;
    return static_cast<Node*>(cow_alloc(thread, node_type, last_bytes_));
  }

  /// Runs `work` in a child, which must copy no page of the list, and little else.
  template <typename Work>
  void expect_shared_after(double most_private, Work work) {
    const Outcome outcome = run_in_child([&] {
      const double before = private_bytes();
      work();
      const double share = (private_bytes() - before) / kLive;
      const os::Pagemap pagemap = os::Pagemap::of_this_process();
      const auto copied = std::ranges::count_if(pages_, [&](uintptr_t page) {
        os::PagemapEntry entry{};
        return !pagemap.read(page, {&entry, 1}) || entry.exclusive();
      });
      fprintf(stderr, "%zu pages copied, %.2f%% private", copied, 100 * share);
      return copied == 0 && share <= most_private ? 0 : 1;
    });
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  static constexpr size_t kLive = 200'000'000;

 private:
  size_t last_bytes_ = 0;
  size_t made_ = 0;
  std::set<uintptr_t> pages_;
};

TEST(Sharing, ChildCollectionLeavesObjectPagesShared) {
  LargeHeap gc;
  gc.expect_shared_after(0.01, [&] { gc.collect(COW_MAJOR); });
}

TEST(Sharing, FourCollectionsThatPromoteInheritedYoungObjectsLeaveThemShared) {
  LargeHeap gc;
  ASSERT_FALSE(gc.inspect(gc.root()).old);
  gc.expect_shared_after(0.01, [&] {
    for (const cow_collection kind : {COW_MINOR, COW_MAJOR, COW_MINOR, COW_COMPACT})
      gc.collect(kind);
  });
}

TEST(Sharing, ShortLivedAllocationFillsNoSharedHole) {
  LargeHeap gc;
  gc.expect_shared_after(0.03, [&] {
    for (size_t each = 0; each < LargeHeap::kLive / 336; ++each) gc.object();
  });
}

TEST(Sharing, PreparingToForkLeavesNothingYoungAndNoFreePage) {
  TestHeap gc;
  gc.prepend(400'000);
  gc.thin_out(3);
  cow_prepare_fork(gc.thread);
  const cow_stats stats = gc.stats();
  EXPECT_EQ(stats.old_objects, stats.heap_live_slots);
  EXPECT_LE(stats.heap_bytes, stats.heap_live_bytes + 2 * stats.heap_page_size);
}

const std::string kCommand = COWHERD_BUILD_DIR "/bin/cowherd";
const std::string kHost = COWHERD_BUILD_DIR "/tests/collector/late_host";

TEST(Hosting, TheLibraryLoadsLateAndTakesPagesFromGlibcOrJemalloc) {
  for (const std::string malloc : {"", "libjemalloc.so.2"}) {
    const Outcome outcome =
        run_program({kHost}, {"COWHERD_GC_PAGE_SOURCE=malloc", "LD_PRELOAD=" + malloc});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    EXPECT_THAT(outcome.out, ::testing::HasSubstr(malloc.empty() ? "libc.so" : malloc));
  }
}

TEST(Hosting, TheCollectorRunsOnOurMallocUnderOurProfiler) {
  const Outcome outcome =
      run_program({kCommand, "run", "-o", kHost + ".json", "--malloc", "cowherd", "--", kHost},
                  {"COWHERD_GC_PAGE_SOURCE=malloc"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("child and parent agree"));
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("late_host"));
}

}  // namespace
}  // namespace cowherd::testing
