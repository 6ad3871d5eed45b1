// The adapters, on real interpreters and the real collector, under the real command.
#include <filesystem>
#include <fstream>

#include "tests/run/profiled.h"
#include "tools/analyse/stack_table.h"
#include "tools/render/rows.h"

namespace cowherd::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::Values;

const std::string kHere = COWHERD_SOURCE_DIR "/tests/adapters/";
const std::string kBuilt = COWHERD_BUILD_DIR "/tests/adapters/";
/// Where tests/adapters/setup puts them.
const std::string kNewest = COWHERD_SOURCE_DIR "/build/runtimes/";
/// Dense enough that a few MiB are measured to within a few percent.
const Words kDense{"--sample", "2k"};

MATCHER_P(IsNear, bytes, "") { return std::abs(static_cast<double>(arg) - bytes) <= bytes * 0.12; }

/// The sum of the report's rows that lead with the line of `file` that ends in the comment `mark`.
Row row_at(const Profiled& run, const std::string& file, const std::string& mark) {
  std::ifstream source(kHere + file);
  uint32_t line = 1;
  for (std::string text; std::getline(source, text) && !text.ends_with("# " + mark);) ++line;
  EXPECT_TRUE(source) << mark;
  Row sum;
  for (const Row& row : rows_by(run.capture, Metric::kCopied)) {
    if (row.lead == nullptr || row.lead->file != kHere + file || row.lead->line != line) continue;
    sum.title = row.title;
    sum.figures += row.figures;
    sum.causes += row.causes;
  }
  return sum;
}

uint64_t copied(const Row& row) { return row.figures[Metric::kCopied].value; }
uint64_t live(const Row& row) { return row.figures[Metric::kLeaked].value; }

double share(const Row& row, Cause cause) {
  return static_cast<double>(row.causes[cause]) / static_cast<double>(row.causes.known());
}

bool has_frame(const Profiled& run, const Site& site, Language language, std::string_view file) {
  return std::ranges::any_of(site.stack, [&](uint32_t index) {
    const Frame& frame = run.capture.frames[index];
    return frame.language == language && frame.file.find(file) != std::string::npos;
  });
}

size_t count_events(const Profiled& run, EventKind kind) {
  return std::ranges::count(run.capture.processes.at(0).events, kind, &Event::kind);
}

class Adapters : public ProfilerTest {
 protected:
  /// As the present user, who can read the sources and the build.
  Profiled run(const Words& command, const Words& options = kDense) {
    Profiled result = profile(command, options, {});
    EXPECT_EQ(result.status, 0);
    return result;
  }
};

class Interpreter : public Adapters, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (is_newest() && !std::filesystem::exists(GetParam())) {
      GTEST_SKIP() << "tests/adapters/setup has not installed " << GetParam();
    }
  }
  static bool is_newest() { return GetParam().starts_with(kNewest); }

  /// Takes a stack at one in every few allocations of a hazard, and expects sites to be right after
  /// it.
  void expect_to_survive(const std::string& file, const std::string& hazard,
                         const Words& flags = {}) {
    SCOPED_TRACE(hazard);
    const Profiled result =
        run(Words{GetParam()} + flags + Words{kHere + file, hazard}, {"--sample", "512"});
    EXPECT_EQ(result.out, "ok\n");
    EXPECT_GT(row_at(result, file, "kept").figures[Metric::kAllocated].value, 5 * kMiB);
  }
};

std::string name_of(const ::testing::TestParamInfo<std::string>& info) {
  return info.index == 0 ? "Debian" : "Newest";
}

class Python : public Interpreter {};
INSTANTIATE_TEST_SUITE_P(, Python, Values("/usr/bin/python3", kNewest + "python/bin/python"),
                         name_of);

class Ruby : public Interpreter {};
INSTANTIATE_TEST_SUITE_P(, Ruby, Values("/usr/bin/ruby", kNewest + "ruby/bin/ruby"), name_of);

constexpr double kPythonCount = 100'000;

TEST_P(Python, PlantedLinesGetTheirBytesAndCauses) {
  const Profiled result = run({GetParam(), kHere + "planted.py"});
  const auto at = [&](const char* mark) { return row_at(result, "planted.py", mark); };
  EXPECT_THAT(result.capture.runtime, StartsWith("python 3."));
  EXPECT_THAT(copied(at("names")), IsNear(kPythonCount * 192));
  EXPECT_GT(share(at("names"), Cause::kTouched), 0.9);
  EXPECT_THAT(live(at("unread")), IsNear(kPythonCount * (352 + 8)));
  EXPECT_LT(copied(at("unread")), kMiB);
  EXPECT_THAT(live(at("flat")), IsNear(kPythonCount * 320));
  EXPECT_LT(copied(at("flat")), kMiB);

  const Row parsed = at("parsed");
  EXPECT_THAT(live(parsed), IsNear(kPythonCount * (112 + 8)));
  EXPECT_THAT(parsed.title, HasSubstr("größe_测试"));
  EXPECT_TRUE(std::ranges::any_of(result.capture.sites, [&](const Site& site) {
    return has_frame(result, site, Language::kNative, "") &&
           has_frame(result, site, Language::kPython, "json/decoder.py") &&
           has_frame(result, site, Language::kPython, "planted.py");
  }));

  EXPECT_THAT(live(at("tuples")), IsNear(kPythonCount * (is_newest() ? 80 : 64)));
  EXPECT_THAT(live(at("floats")), IsNear(kPythonCount * 32));
  EXPECT_LT(live(at("temporaries")), 100 * kKiB);
}

TEST_P(Python, EveryChoiceOfAllocatorCountsEachObjectOnce) {
  const std::pair<Words, double> choices[] = {
      {{"PYTHONMALLOC=malloc"}, 185}, {{"PYTHONDEVMODE=1"}, 216}, {{"PYTHONTRACEMALLOC=1"}, 192}};
  for (const auto& [setting, bytes] : choices) {
    SCOPED_TRACE(setting[0]);
    const Profiled result =
        run(Words{"env"} + setting + Words{GetParam(), kHere + "hazards.py", "tracing"});
    EXPECT_THAT(row_at(result, "hazards.py", "kept").figures[Metric::kPeak].value,
                IsNear(30'000 * (bytes + 8)));
  }
}

TEST_P(Python, SurvivesThreadsCoroutinesSubinterpretersAndTracemalloc) {
  for (const char* hazard : {"threads", "coroutines", "subinterpreters", "tracing", "depth"}) {
    expect_to_survive("hazards.py", hazard, {"-W", "ignore"});
  }
  if (!is_newest()) expect_to_survive("hazards.py", "greenlets");
}

TEST_P(Python, TheWorkloadsCatalogIsBlamedAndItsScoresAreNot) {
  const Profiled result = run({"env", "SCALE=0.1", "REQUESTS=4000", "WORKERS=2", GetParam(),
                               kHere + "../../benchmarks/workloads/python_prefork.py"});
  uint64_t catalog = 0;
  uint64_t scores = 0;
  for (const Row& row : rows_by(result.capture, Metric::kCopied)) {
    if (row.title.find("load_catalog") != std::string::npos) catalog += copied(row);
    if (row.title.find("load_scores") != std::string::npos) scores += copied(row);
  }
  EXPECT_GT(catalog, result.capture.copied_bytes / 2);
  EXPECT_LT(scores, result.capture.copied_bytes / 100);
}

TEST_F(Adapters, FindAPythonThatIsLoadedLate) {
  const Profiled result = run({kBuilt + "late_python", kHere + "planted.py"});
  EXPECT_THAT(copied(row_at(result, "planted.py", "names")), IsNear(kPythonCount * 192));
}

constexpr double kPointBytes = 200'000 * 40;

TEST_P(Ruby, PlantedLinesGetTheirBytesAndCauses) {
  const Profiled result = run({GetParam(), kHere + "planted.rb"});
  const auto at = [&](const char* mark) { return row_at(result, "planted.rb", mark); };
  EXPECT_THAT(result.capture.runtime, StartsWith("ruby "));
  EXPECT_THAT(copied(at("points")), IsNear(kPointBytes));
  EXPECT_GT(share(at("points"), Cause::kWritten), 0.9);
  EXPECT_LT(live(at("garbage")), kMiB / 2);
  EXPECT_THAT(copied(at("texts")), IsNear(4000 * 4000));
  EXPECT_THAT(live(at("unread")), IsNear(4000 * 4000));
  EXPECT_LT(copied(at("unread")), 4 * kMiB);
  EXPECT_GT(live(at("parsed")), 4000 * 1800);
  EXPECT_THAT(live(at("rendered")), IsNear(4000 * 2000));
  // The dead objects' slots were copied with the points, and belong to no line.
  for (const Row& row : rows_by(result.capture, Metric::kCopied)) {
    if (row.kind != SiteKind::kMapping || copied(row) < kMiB) continue;
    EXPECT_EQ(row.title, "rest of the object heap");
  }
}

TEST_P(Ruby, ObjectsKeepTheirLinesWhenTheyMove) {
  const Profiled result =
      run({GetParam(), kHere + "planted.rb", is_newest() ? "warmup" : "compact"});
  const Row points = row_at(result, "planted.rb", "points");
  EXPECT_THAT(copied(points), IsNear(kPointBytes));
  EXPECT_GT(share(points, Cause::kWritten), 0.9);
  EXPECT_GT(count_events(result, EventKind::kCompaction), 0);
  // Had they stayed, the slots between them would have been copied too.
  EXPECT_LT(result.copied_in(SiteKind::kMapping), kPointBytes);
}

TEST_P(Ruby, SurvivesThreadsFibersCompactionTracingAndYjit) {
  for (const char* hazard : {"threads", "fibers", "compaction", "tracing", "depth"}) {
    expect_to_survive("hazards.rb", hazard, {"--disable-gems"});
  }
  expect_to_survive("hazards.rb", "hot_code", {"--disable-gems", "--yjit"});
}

TEST_P(Ruby, ARactorBringsNativeStacksAndANote) {
  for (const char* hazard : {"ractors", "ractor_subclass"}) {
    const Profiled result = run({GetParam(), kHere + "hazards.rb", hazard});
    EXPECT_EQ(result.out, "ok\n");
    EXPECT_THAT(result.capture.notes, Contains(HasSubstr("Ractor")));
    EXPECT_EQ(row_at(result, "hazards.rb", "kept").figures[Metric::kAllocated].value, 0);
    EXPECT_GT(result.capture.processes.at(0).heap.allocated_bytes.value, 5 * kMiB);
  }
}

TEST_F(Adapters, LeaveUnknownVersionsAloneAndSaySo) {
  const Profiled result = run({kBuilt + "future_runtimes"});
  EXPECT_THAT(result.capture.notes, Contains(HasSubstr("Python 3.99.0 are native stacks")));
  EXPECT_THAT(result.capture.notes, Contains(HasSubstr("Ruby 9.0.0 are native stacks")));
}

TEST_F(Adapters, AreTurnedOffByAFlag) {
  for (const Words& command :
       {Words{"/usr/bin/python3", kHere + "hazards.py", "depth"},
        Words{"/usr/bin/ruby", kHere + "hazards.rb", "depth"}, Words{kBuilt + "typed_heap"}}) {
    const Profiled result = run(command, {"--no-adapters"});
    EXPECT_THAT(result.capture.sites, Not(IsEmpty()));
    for (const Site& site : result.capture.sites) EXPECT_NE(site.kind, SiteKind::kObject);
    for (const Frame& frame : result.capture.frames) EXPECT_EQ(frame.language, Language::kNative);
  }
}

TEST(FullStackTable, KeepsTheUsersLineOfEachNewStack) {
  analyse::StackTable stacks;
  stacks.define_name(1, preload::SourceLanguage::kRuby, "load", "/usr/lib/ruby/library.rb");
  stacks.define_name(2, preload::SourceLanguage::kRuby, "boot", "/srv/app.rb");
  const auto call = [&](uint32_t name, uint32_t line) {
    return stacks.intern(preload::SourceFrame{name, line});
  };
  for (uint32_t line = 0; !stacks.has_cut_stacks(); ++line) {
    ASSERT_NE(stacks.intern(std::array{call(1, line)}), analyse::kEmptyStack);
  }
  std::vector<analyse::CallId> deep(12, stacks.intern(symbols::CodeAddress{}));
  deep.insert(deep.end(), {call(1, 7), call(1, 8), call(1, 9), call(2, 18), call(2, 30)});
  symbols::Draft draft;
  std::vector<uint32_t> lines;
  for (const uint32_t frame :
       analyse::StackTable::Exporter(stacks, draft).stack(stacks.intern(deep))) {
    lines.push_back(draft.capture.frames[frame].line);
  }
  EXPECT_THAT(lines, ::testing::ElementsAre(0, 0, 0, 0, 7, 18));
}

Figures of_type(const Profiled& run, const std::string& type) {
  Figures sum;
  for (const Site& site : run.capture.sites) {
    if (site.type == type) sum += Figures(site);
  }
  return sum;
}

TEST_F(Adapters, TheCollectorsTypesGetTheirBytesAndItsCollectionsTheirEvents) {
  const Profiled result = run({kBuilt + "typed_heap"});
  EXPECT_THAT(of_type(result, "Counter")[Metric::kCopied].value, IsNear(16.0 * kMiB));
  EXPECT_THAT(of_type(result, "Counter")[Metric::kLeaked].value, IsNear(16.0 * kMiB));
  EXPECT_THAT(of_type(result, "Scrap")[Metric::kAllocated].value, IsAboutMiB(128));
  EXPECT_LT(of_type(result, "Scrap")[Metric::kLeaked].value, 64 * kKiB);
  EXPECT_EQ(of_type(result, "Image")[Metric::kLeaked].value, 8 * kMiB);
  EXPECT_LT(of_type(result, "Text")[Metric::kCopied].value, 64 * kKiB);
  EXPECT_THAT(result.site("make_common_text").heap.leaked_bytes.value, IsNear(18.0 * kMiB));
  EXPECT_THAT(result.site("make_rare_text").heap.leaked_bytes.value, IsNear(6.0 * kMiB));
  EXPECT_GT(result.capture.causes[Cause::kWritten], 15 * kMiB);
  EXPECT_GT(count_events(result, EventKind::kMinorCollection), 0);
  EXPECT_GT(count_events(result, EventKind::kMajorCollection), 0);
  EXPECT_EQ(count_events(result, EventKind::kCompaction), 1);
  const Row largest = rows_by(result.capture, Metric::kCopied).at(0);
  EXPECT_THAT(largest.title, ::testing::EndsWith("make_counters [Counter]"));
}

TEST_F(Adapters, ADestroyedHeapLeaksNothing) {
  const Profiled result = run({"env", "DESTROY=1", kBuilt + "typed_heap"}, {});
  EXPECT_LT(result.capture.processes.at(0).heap.leaked_bytes.value, kMiB);
  EXPECT_GT(result.capture.processes.at(0).heap.peak_bytes.value, 40 * kMiB);
}

TEST_F(Adapters, ACollectorThatStopsThreadsBySignalNeverWaitsForOneOfThem) {
  const Profiled result = run({kBuilt + "stopped_threads"}, {"--sample", "all"});
  EXPECT_GT(count_events(result, EventKind::kMajorCollection), 50);
}

}  // namespace
}  // namespace cowherd::testing
