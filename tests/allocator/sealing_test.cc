#include "allocator/sealing.h"

#include <gtest/gtest.h>

#include "tests/allocator/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

/// One sealed span in which every other slot is used, but for a third OS page that is wholly free.
class SealedSpan : public ::testing::Test {
 protected:
  SealedSpan() {
    span_.bin = &bin_;
    fill(span_.start, span_.bytes, 1);
    for (SlotIndex slot = 0; slot < span_.slot_count; slot += 2) {
      if (slot * 64 / os_page_ != 2) span_.allocated().set(slot);
    }
    span_.used = span_.allocated().count();
    bin_.file(span_);
    seal(span_);
  }

  /// Bit i is set when OS page i has a slot that may be filled.
  [[nodiscard]] int pages_offered() const {
    int pages = 0;
    for (SlotRange run = span_.next_free_run(0, 1); !run.empty();
         run = span_.next_free_run(run.end, 1)) {
      pages |= 1 << (run.begin * 64 / os_page_);
    }
    return pages;
  }

  size_t os_page_ = os::page_size();
  TestHeap heap_{4 * os_page_};
  Span& span_ = *heap_.pages.allocate_slots(size_class_of(64));
  Bin bin_;
  Sealing sealing_;
};

TEST_F(SealedSpan, OffersNoHole) {
  bin_.verify();
  EXPECT_EQ(bin_.take_fullest(), nullptr);
  EXPECT_EQ(pages_offered(), 0);
}

TEST_F(SealedSpan, ChildReusesOnlyFreePagesAndThoseItCopied) {
  if (!os::Pagemap::of_this_process()) GTEST_SKIP() << "this kernel has no pagemap";
  const Outcome child = run_in_child([&] {
    sealing_.after_fork_in_child();
    fill(span_.start, 1, 2);
    return sealing_.instead_of_growing(bin_, kGiB) == &span_ ? pages_offered() : 100;
  });
  EXPECT_EQ(child.status, 0b0101);
}

TEST_F(SealedSpan, OpensWhollyOnceNoRelativeSharesIt) {
  if (!os::Pagemap::of_this_process()) GTEST_SKIP() << "this kernel has no pagemap";
  run_in_child([] { return 0; });
  sealing_.after_fork_in_parent();
  EXPECT_EQ(sealing_.instead_of_growing(bin_, kGiB), &span_);
  EXPECT_FALSE(span_.sealed());
}

TEST_F(SealedSpan, WithoutPagemapOnlyAParentGivesUpAndOnlyPastAnEighthOfItsHeap) {
  const os::Kernel real = os::kernel;
  os::kernel.open = [](const char*, int) { return -1; };
  const size_t heap_bytes = 80 * span_.bytes;
  sealing_.after_fork_in_child();
  ASSERT_EQ(sealing_.instead_of_growing(bin_, heap_bytes), &span_);
  EXPECT_EQ(pages_offered(), 0b0100);
  span_.allocated().set(span_.next_free_run(0, SIZE_MAX));
  span_.used = span_.allocated().count();
  bin_.file(span_);
  for (int growth = 0; growth < 100; ++growth) {
    ASSERT_EQ(sealing_.instead_of_growing(bin_, heap_bytes), nullptr);
  }

  Sealing parent;
  parent.after_fork_in_parent();
  int growths = 0;
  while (growths < 100 && parent.instead_of_growing(bin_, heap_bytes) == nullptr) ++growths;
  EXPECT_EQ(growths, 11);
  EXPECT_FALSE(span_.sealed());
  os::kernel = real;
}

}  // namespace
}  // namespace cowherd::testing
