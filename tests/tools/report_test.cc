// What the views say about captures with planted answers.

#include <gmock/gmock.h>

#include "tests/tools/captures.h"
#include "tools/render/advice.h"
#include "tools/render/diff.h"
#include "tools/render/findings.h"
#include "tools/render/profile.h"
#include "tools/render/rows.h"
#include "tools/render/text_report.h"

namespace cowherd::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

/// The row for one site whose frames are given innermost first.
std::string title_of(const std::vector<Frame>& frames) {
  Capture capture;
  Site& site = capture.sites.emplace_back();
  for (const Frame& frame : frames) site.stack.push_back(add_frame(capture, frame));
  return rows_by(capture, Metric::kCopied).at(0).title;
}

TEST(Report, AnswersCostThenProcessesThenSitesThenCauses) {
  const std::string text = text_report(ruby_server(), {});
  size_t at = 0;
  for (const char* part : {"5 processes took 680 MiB", "400 MiB of that (59%)", "SIGTERM", "exit 0",
                           "app.rb:18 load_catalog", "via parse", "holes between blocks",
                           "hole reuse", "100% of the copies came from writes by the children",
                           "from app.rb:41 serve", "1. Save up to 280 MiB", "--vary malloc="}) {
    at = text.find(part, at);
    ASSERT_NE(at, std::string::npos) << part << " is missing or early in\n" << text;
  }
  EXPECT_THAT(text, ContainsRegex("153 MiB +±2% +38% +2.00 MiB +90% +app.rb:30"));
}

TEST(Report, FitsOneScreenOfAnyWidthWithAThousandWorkers) {
  Capture capture = ruby_server();
  add_workers(capture, 996);
  capture.frames[4].function = std::string(300, 'x');
  for (const size_t width : {60, 80, 132}) {
    const std::string text = text_report(capture, {width});
    const auto lines = split(text, '\n');
    EXPECT_LE(lines.size(), width == 60 ? 48 : 42) << text;
    EXPECT_THAT(text, HasSubstr("995 more"));
    for (const std::string_view line : lines) {
      EXPECT_TRUE(display_width(line) <= width || line.starts_with("   Check")) << line;
    }
  }
}

TEST(Report, ObjectsWhoseCountsWereTouchedAreNotCalledBystanders) {
  Capture capture = ruby_server();
  capture.sites[2].causes[Cause::kTouched] = 150 * kMiB;
  EXPECT_THAT(text_report(capture, {}), ContainsRegex("38% +2.00 MiB +app.rb:30"));
}

TEST(Report, FoldedHelpersDoNotCrowdOutTheWorkers) {
  Capture capture = ruby_server();
  capture.processes.resize(
      15, {.role = Role::kHelper, .count = 9, .command = "sed", .fresh_bytes = kMiB});
  EXPECT_THAT(text_report(capture, {}), ContainsRegex("101 +worker.*104 +worker"));
}

TEST(Report, SaysWhenThereWasTooLittleToMeasure) {
  Capture capture;
  Estimate& peak = capture.processes.emplace_back().heap.peak_bytes;
  peak = {100'000, 10'000};
  EXPECT_THAT(text_report(capture, {}), HasSubstr("1 process ended too soon"));
  EXPECT_THAT(text_report(capture, {}), Not(HasSubstr("--sample all")));
  peak.error = 80'000;
  EXPECT_THAT(text_report(capture, {}), HasSubstr("--sample all"));
}

TEST(Report, AProgramThatNeverForksGetsItsHeap) {
  Capture capture = ruby_server();
  capture.processes.resize(1);
  capture.copied_bytes = 0;
  const std::string text = text_report(capture, {});
  EXPECT_THAT(text, HasSubstr("No worker was forked"));
  EXPECT_THAT(text, ContainsRegex("100 MiB +53% +app.rb:18"));
  EXPECT_THAT(text, ContainsRegex("210 MiB +190 MiB +1.00 MiB +900 MiB ±1%"));
  EXPECT_THAT(text, ContainsRegex("4.00 KiB +899 MiB +1,000 +±5%"));
  EXPECT_THAT(text, Not(HasSubstr("Save")));
}

TEST(Report, CollectorTypesAreAddedUp) {
  Capture capture = ruby_server();
  capture.sites[0].type = capture.sites[2].type = "Pair";
  EXPECT_THAT(text_report(capture, {}), ContainsRegex("313 MiB ±1% +190 MiB +5,000 +Pair"));
}

TEST(Report, LibraryFramesAreOneStepAway) {
  EXPECT_THAT(metric_report(ruby_server(), Metric::kCopied, 1, {}),
              HasSubstr("    rb_str_new (libruby)\n    common.rb:216 parse\n"
                        "  > app.rb:18 load_catalog\n    app.rb:50 <main>\n"));
}

TEST(Report, HostileNamesStayText) {
  const Capture capture = hostile_server();
  for (const std::string& text :
       {text_report(capture, {500}), metric_report(capture, Metric::kWritten, 9, {500}),
        folded_stacks(capture, Metric::kCopied),
        diff_report(ruby_server(), capture, Metric::kCopied, 9, {500})}) {
    EXPECT_THAT(text, HasSubstr("\\x1b[31m\\n"));
    for (const std::string_view line : split(text, '\n')) EXPECT_EQ(printable(line), line);
  }
}

TEST(Sites, WrappersAreFoldedAndTheUsersFrameLeads) {
  const Frame own{"(anonymous namespace)::Cache<int>::fill(int) const", "/a/cache.cc", 7, "/a/app"};
  const Frame main{"main", "/a/main.cc", 1, "/a/app"};
  EXPECT_EQ(title_of({{"operator new(unsigned long)", "", 0, "/usr/lib/libstdc++.so.6"},
                      {"void std::vector<int>::_M_realloc_insert<int>(int&&)", "", 0, "/a/app"},
                      own,
                      main}),
            "cache.cc:7 Cache::fill");
  EXPECT_EQ(title_of({{"ztrymalloc_usable", "", 0, "/a/app"}, own}), "cache.cc:7 Cache::fill");
  EXPECT_EQ(title_of({{"preallocate", "", 0, "/a/app"}, main}), "preallocate (app)");
  EXPECT_EQ(title_of({{"", "", 0, "/a/app", 0x4d2}, main}), "app+0x4d2");
  const Frame hidden{"", "", 0, "/lib/libruby.so", 0x10};
  EXPECT_EQ(title_of({hidden, {"rb_str_times", "", 0, hidden.module}}), "rb_str_times (libruby)");
  EXPECT_EQ(title_of({hidden, {"__libc_start_main", "", 0, "/lib/libc.so.6"}}), "libruby.so+0x10");
  EXPECT_EQ(title_of({{"malloc", "", 0, "/lib/libc.so.6"}}), "malloc (libc)");
  EXPECT_EQ(function_name({"bool Key::operator<(Key const&) const"}), "bool Key::operator<");
}

TEST(Sites, ErrorsOfOneLineAddInQuadrature) {
  const Capture capture = ruby_server();
  const Estimate copied = rows_by(capture, Metric::kCopied)[0].figures[Metric::kCopied];
  EXPECT_EQ(copied.value, 200 * kMiB);
  EXPECT_EQ(copied.error, 5 * kMiB);
}

TEST(Capacity, CountsWorkersButNotSubshellsOrReplacedOnes) {
  Capture capture = ruby_server();
  add_workers(capture, 2);
  capture.processes[5].shared_bytes = capture.processes[5].copied_bytes = 0;
  capture.processes[6].start_ms = capture.processes[1].end_ms = 3000;
  EXPECT_EQ(describe_capacity(capture),
            "Each worker adds 120 MiB to a base of 200 MiB, so 2.00 GiB holds 15 workers.");
  capture.processes[2].timeline.back().fresh_bytes += 30 * kMiB;
  EXPECT_THAT(describe_capacity(capture), HasSubstr("still growing"));
}

TEST(Capacity, AWorkerThatWentIdleIsNotGrowing) {
  Capture capture = ruby_server();
  capture.processes[1].timeline.pop_back();
  EXPECT_THAT(describe_capacity(capture), Not(HasSubstr("still growing")));
  capture.processes[1].age_ms = 2000;
  EXPECT_THAT(describe_capacity(capture), HasSubstr("still growing"));
}

TEST(Advice, FollowsTheCauses) {
  Capture capture = ruby_server();
  auto advice = advise(capture, "app.json");
  ASSERT_EQ(advice.size(), 2);
  EXPECT_THAT(advice[1].action, HasSubstr("load_counters: 153 MiB copied for 2.00 MiB changed"));
  EXPECT_EQ(advice[1].saving_bytes, 100 * kMiB);
  EXPECT_THAT(advice[1].check, HasSubstr("cowherd diff app.json after.json"));

  capture.runtime = "ruby 4.0.6";
  EXPECT_THAT(advise(capture, "")[0].action, HasSubstr("Process.warmup"));
  capture.runtime = "python 3.11.2";
  capture.causes = {{0, 10 * kMiB, 0, 390 * kMiB}};
  advice = advise(capture, "");
  ASSERT_EQ(advice.size(), 1);
  EXPECT_THAT(advice[0].action, HasSubstr("gc.freeze"));
}

TEST(Advice, IsCheckedUnderTheSettingsThatWereMeasured) {
  Capture capture = ruby_server();
  capture.malloc = "jemalloc";
  capture.options = {"--malloc", "jemalloc", "--no-adapters"};
  const auto advice = advise(capture, "");
  EXPECT_EQ(advice.at(0).check, "cowherd compare --vary malloc=jemalloc,cowherd -- ruby app.rb");
  EXPECT_EQ(advice.at(1).check, "cowherd run --malloc jemalloc --no-adapters -- ruby app.rb");
}

TEST(Advice, MallocIsNotBlamedForHolesInTheRuntimesOwnPages) {
  Capture capture = ruby_server();
  capture.sites[1].causes[Cause::kHoleReuse] = 40 * kMiB;
  EXPECT_EQ(advise(capture, "")[0].saving_bytes, 240 * kMiB);
}

TEST(Advice, NoneWhenLittleIsLost) {
  Capture capture = ruby_server();
  capture.peak_pss_bytes *= 100;
  EXPECT_TRUE(advise(capture, "").empty());
}

TEST(Diff, ARebuildAndSamplingNoiseAreNoChange) {
  Capture after = ruby_server();
  for (Frame& frame : after.frames) {
    frame.offset += 64;
    frame.line += 3;
    if (!frame.file.empty()) frame.file.insert(0, "/releases/2");
  }
  after.sites[0].copied_bytes.value += 8 * kMiB;
  EXPECT_TRUE(changed_sites(ruby_server(), after, Metric::kCopied).empty());

  after.sites[2].copied_bytes.value = 53 * kMiB;
  after.copied_bytes = 308 * kMiB;
  const std::string text = diff_report(ruby_server(), after, Metric::kCopied, 10, {});
  EXPECT_THAT(text, ContainsRegex("153 MiB +53.0 MiB +-100 MiB +-65% +app.rb:33 load_counters"));
  EXPECT_THAT(text, ContainsRegex("-92.0 MiB +-23% +copied"));
  EXPECT_THAT(text, Not(HasSubstr("load_catalog")));
}

TEST(Diff, LinesOfOneFunctionAreToldApartUntilTheyMove) {
  Capture before = ruby_server();
  before.frames[5].function = "load_catalog";
  Capture after = before;
  after.sites[2].copied_bytes.value /= 2;
  EXPECT_EQ(changed_sites(before, after, Metric::kCopied).at(0).title, "app.rb:30 load_catalog");
  for (Frame& frame : after.frames) frame.line += 12;
  const auto changes = changed_sites(before, after, Metric::kCopied);
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].title, "app.rb load_catalog");
}

}  // namespace
}  // namespace cowherd::testing
