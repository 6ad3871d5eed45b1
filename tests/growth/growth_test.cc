// The programs of examples/heap_growth, run as a user would.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cowherd/gc.hpp>
#include <sstream>

#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;

const std::string kPrograms = COWHERD_BUILD_DIR "/examples/heap_growth";

/// Runs a line of shell, in which $1 is the folder of the programs and $2 is `text`.
Outcome shell(const std::string& line, const std::string& text = "",
              const std::vector<std::string>& environment = {}) {
  return run_program({"sh", "-c", line, "sh", kPrograms, text}, environment);
}

std::string read_list(const std::string& text) {
  const Outcome outcome = shell(R"(printf %s "$2" | "$1"/property_list -)", text);
  return outcome.status == 0 ? outcome.out : outcome.err;
}

double final_heap(const Outcome& outcome) {
  double megabytes = 0;
  std::istringstream(outcome.out.substr(outcome.out.rfind("after") + 5)) >> megabytes;
  return megabytes;
}

TEST(HeapGrowth, TheDefaultsEndWithAQuarterOfTheHeapOfGrowthWithoutPageReturn) {
  for (const char* line : {R"("$1"/growing_arrays)", R"("$1"/shrinking_arrays)",
                           R"("$1"/property_list --generate 20000 | "$1"/property_list -)"}) {
    const Outcome early = shell(line, "",
                                {"COWHERD_GC_GENERATIONAL=off", "COWHERD_GC_GROWTH_FACTOR=1.8",
                                 "COWHERD_GC_RETURN_PAGES=off"});
    EXPECT_LT(final_heap(shell(line)), final_heap(early) / 4) << line;
  }
}

/// Leaves 32 pages three quarters full and 32 a quarter full, refills a fifth of the holes, and
/// then drops what the sparse pages held at first. Returns the pages that are still in use.
size_t pages_after_refilling(cow_switch fullest_first) {
  constexpr size_t kBytes = 512;
  constexpr size_t kSlots = 64 * 128;
  cow_heap_options options{};
  options.page_size = 128 * kBytes;
  options.generational = options.scan_stacks = COW_OFF;
  options.fullest_first = fullest_first;
  cow_heap* heap = cow_heap_create(&options);
  cow_thread* thread = cow_thread_attach(heap);
  const cow_type_info info{};
  const cow_type type = cow_type_register(heap, &info);
  std::vector<void*> roots(kSlots + kSlots / 10);
  cow_roots_add(heap, roots.data(), roots.size());
  for (size_t slot = 0; slot < kSlots; ++slot) roots[slot] = cow_alloc(thread, type, kBytes);
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if ((slot % 4 == 0) == (slot < kSlots / 2)) roots[slot] = nullptr;
  }
  cow_collect(thread, COW_MAJOR);
  for (size_t slot = kSlots; slot < roots.size(); ++slot)
    roots[slot] = cow_alloc(thread, type, kBytes);
  std::fill_n(roots.begin() + kSlots / 2, kSlots / 2, nullptr);
  cow_collect(thread, COW_MAJOR);
  const size_t pages = cow_heap_stats(heap).heap_allocated_pages;
  cow_heap_destroy(heap);
  return pages;
}

TEST(HeapGrowth, FillingTheFullestPagesFirstLetsSparseOnesEmpty) {
  EXPECT_EQ(pages_after_refilling(COW_ON), 32);
  EXPECT_GT(pages_after_refilling(COW_OFF), 35);
}

struct Box {
  cow::Field<cow::Array<size_t>> contents;
  using References = cow::References<&Box::contents>;
};

TEST(HeapGrowth, AnOldArrayThatIsFilledInOrderKeepsItsItems) {
  constexpr size_t kItems = 40'000;
  cow_heap_options options{};
  options.nursery_size = options.initial_size = options.growth_step = 128 << 10;
  const cow::Heap heap(options);
  cow::Thread thread(heap);
  auto& boxes = *cow::Array<cow::Field<Box>>::make(thread, kItems);
  for (size_t turn = 0; turn < 8 * kItems; ++turn) {
    cow::Field<Box>& box = boxes[turn % kItems];
    if (box != nullptr) {
      ASSERT_EQ((*box->contents)[0], turn - kItems);
    }
    box = cow::make<Box>(thread, cow::Array<size_t>::make(thread, 1));
    (*box->contents)[0] = turn;
  }
  cow_heap_verify(thread);
  EXPECT_GT(cow_heap_stats(heap).major_gc_count, 3);
}

TEST(HeapGrowth, ReadsAPropertyListAsItIsSaved) {
  EXPECT_THAT(
      read_list("\xef\xbb\xbf<?xml version='1.0'?>\r\n<!DOCTYPE plist SYSTEM 'list.dtd'>\r\n"
                "<plist><!-- c --><dict><key/><array><integer> -3 </integer><false/>"
                "<integer>0xFF</integer><real>1e3</real><data>\r\nAA==\r\n</data>"
                "<string>a &amp; <![CDATA[<b>]]></string></array></dict></plist>"),
      HasSubstr("9 values"));
  EXPECT_THAT(read_list("<real>5e-324</real>"), HasSubstr("1 values"));
}

TEST(HeapGrowth, SaysWhatIsWrongWithAPropertyList) {
  EXPECT_THAT(read_list(""), HasSubstr("line 1: no element found"));
  EXPECT_THAT(read_list("bplist00"), HasSubstr("it is binary"));
  EXPECT_THAT(read_list("<plist>\n<html/></plist>"), HasSubstr("line 2: <html> is not a value"));
  EXPECT_THAT(read_list("<dict><true/></dict>"), HasSubstr("where a <key> should"));
  EXPECT_THAT(read_list("<dict><key/></dict>"), HasSubstr("a key that has no value"));
  EXPECT_THAT(read_list("<integer>1,5</integer>"), HasSubstr("does not hold a number"));
  std::string deep;
  for (int depth = 0; depth < 2000; ++depth) deep.insert(0, "<array>").append("</array>");
  EXPECT_THAT(read_list(deep), HasSubstr("nested more than 1000 deep"));
  EXPECT_THAT(shell(R"("$1"/property_list "$1"/absent)").err, HasSubstr("No such file"));
  EXPECT_EQ(shell(R"("$1"/property_list --generate "$2")", std::string(30, '9')).status, 2);
}

}  // namespace
}  // namespace cowherd::testing
