// Settings, statistics, hooks, the heap dump, and the modes that find an embedder's mistakes.
#include <gmock/gmock.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TemporaryFile {
 public:
  TemporaryFile() { close(mkstemp(path.data())); }
  ~TemporaryFile() { std::filesystem::remove(path); }
  [[nodiscard]] std::string text() const {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::string path = std::filesystem::temp_directory_path() / "cowherd-XXXXXX";
};

TEST(Settings, AreReadAsPeopleTypeThemAndAnOptionWins) {
  for (const char* text : {"64k", "64K", "64KiB", "65536", " 64 kB\r"}) {
    setenv("COWHERD_GC_PAGE_SIZE", text, 1);
    EXPECT_EQ(TestHeap().stats().heap_page_size, 65536) << text;
  }
  EXPECT_EQ(TestHeap({.page_size = 1 << 17}).stats().heap_page_size, 1 << 17);
  unsetenv("COWHERD_GC_PAGE_SIZE");
}

TEST(Settings, ABadValueIsAnErrorThatNamesIt) {
  for (const auto& [name, value] : {std::pair{"COWHERD_GC_PAGE_SIZE", "48k"},
                                    {"COWHERD_GC_GROWTH_FACTOR", "0.5"},
                                    {"COWHERD_GC_PAGE_SOURCE", "brk"},
                                    {"COWHERD_GC_HEAP_LIMIT", "-1"},
                                    {"COWHERD_GC_INCREMENTAL", "maybe"}}) {
    setenv(name, value, 1);
    EXPECT_EQ(cow_heap_create(nullptr), nullptr);
    EXPECT_THAT(cow_last_error(), ::testing::AllOf(HasSubstr(name), HasSubstr(value)));
    unsetenv(name);
  }
  const cow_heap_options options{.markers = 1000};
  EXPECT_EQ(cow_heap_create(&options), nullptr);
  EXPECT_THAT(cow_last_error(), HasSubstr("markers"));
}

TEST(Types, AContradictoryDescriptionIsRefused) {
  const TestHeap gc;
  EXPECT_EQ(gc.add_type({.name = "Both", .reference_mask = 1, .conservative = true}), 0);
  EXPECT_THAT(cow_last_error(), HasSubstr("Both"));
  EXPECT_EQ(gc.add_type({.name = "Odd", .references_from = 3}), 0);
  EXPECT_DEATH(cow_alloc(gc.thread, 77, 8), "77 is not a type");
}

TEST(Statistics, CountSlotsByType) {
  TestHeap gc;
  gc.prepend(1000);
  gc.make_garbage(500 * sizeof(Node));
  gc.roots[1] = gc.array(100'000);
  gc.collect();
  std::array<cow_type_counts, 8> counts{};
  ASSERT_EQ(cow_count_objects(gc.thread, counts.data(), counts.size()), 4);
  const cow_type_counts& nodes = counts[gc.node_type];
  EXPECT_STREQ(nodes.name, "Node");
  EXPECT_EQ(nodes.live_slots, 1000);
  EXPECT_EQ(nodes.total_slots, nodes.pages * (gc.stats().heap_page_size / sizeof(Node)));
  EXPECT_EQ(nodes.free_slots, nodes.total_slots - 1000);
  EXPECT_EQ(counts[0].live_bytes, 1000 * sizeof(Node) + 800'000);
  EXPECT_EQ(gc.stats().total_allocated_objects, 1501);
  EXPECT_EQ(gc.stats().total_freed_objects, 500);
}

TEST(Statistics, AreAppendedToAFileWhenTheHeapEnds) {
  const TemporaryFile file;
  TestHeap({.stats_file = file.path.c_str()}).collect(COW_MINOR, 2);
  EXPECT_THAT(file.text(), HasSubstr(R"("count":2,"minor_gc_count":2,)"));
}

TEST(Profiler, KeepsARowPerCollection) {
  TestHeap gc({.profile = COW_ON});
  gc.prepend(100);
  for (const cow_collection kind : {COW_MINOR, COW_MAJOR, COW_COMPACT}) gc.collect(kind);
  std::array<cow_profile_row, 4> rows{};
  ASSERT_EQ(cow_profiler_rows(gc.heap, rows.data(), rows.size()), 3);
  EXPECT_EQ(rows[1].use_size, 100 * sizeof(Node));
  const TemporaryFile file;
  FILE* out = fopen(file.path.c_str(), "w");
  cow_profiler_report(gc.heap, out);
  fclose(out);
  EXPECT_THAT(file.text(),
              ContainsRegex("GC 3 invokes.*Use Size.* 1 .*minor.* 2 .*major.*compact"));
}

TEST(Hooks, HearOfEachPhaseUntilRemoved) {
  const TestHeap gc;
  std::vector<cow_event> events;
  const cow_hook hook = [](cow_event event, cow_collection, void* data) {
    static_cast<std::vector<cow_event>*>(data)->push_back(event);
  };
  cow_hook_add(gc.heap, hook, &events);
  gc.collect();
  cow_hook_remove(gc.heap, hook, &events);
  gc.collect();
  EXPECT_THAT(events, ElementsAre(COW_EVENT_ENTER, COW_EVENT_START, COW_EVENT_END_MARK,
                                  COW_EVENT_END_SWEEP, COW_EVENT_EXIT));
}

TEST(Dump, IsReadByHeapy) {
  TestHeap gc;
  gc.collect();
  gc.prepend(1234);
  gc.roots[1] = cow_alloc(gc.thread, gc.add_type({.name = "a \"name\"\n\xff"}), 8);
  gc.collect();
  const TemporaryFile file;
  FILE* out = fopen(file.path.c_str(), "w");
  ASSERT_TRUE(cow_heap_dump(gc.thread, out));
  fclose(out);
  const Outcome heapy = run_program({"heapy", "read", file.path});
  EXPECT_EQ(heapy.status, 0) << heapy.err;
  EXPECT_THAT(heapy.out, ContainsRegex("Generation: +1 object count: 1235, mem: 28.9 kb"));
}

constexpr cow_heap_options kChecking{.stress = 1, .verify = COW_ON};

TEST(VerifyMode, NamesAMissingBarrier) {
  TestHeap gc(kChecking);
  gc.prepend(1);
  gc.make_garbage(4 * sizeof(Node));
  Node* young = gc.node();
  gc.root()->other = young;
  EXPECT_DEATH(gc.node(), "offset 8 of Node .* refers to the Node .* without cow_write");
}

TEST(VerifyMode, NamesAMissingRoot) {
  TestHeap gc(kChecking);
  void* unrooted = gc.array(2);
  gc.prepend(1);
  gc.root()->other = unrooted;
  EXPECT_DEATH(gc.node(), "offset 8 of Node .* refers to the Array .* freed or moved");
}

TEST(VerifyMode, NamesAFieldThatIsNotTraced) {
  TestHeap gc(kChecking);
  gc.roots[0] = cow_alloc(gc.thread, gc.add_type({.name = "Pair", .reference_mask = 1}), 16);
  Node* second = gc.node();
  cow_write(gc.thread, gc.root(), &gc.root()->other, second);
  EXPECT_DEATH(gc.node(), "offset 8 of Pair .* refers to the Node .* does not trace this field");
}

}  // namespace
}  // namespace cowherd::testing
