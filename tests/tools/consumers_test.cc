// Each output, given to the program that really consumes it.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/tools/captures.h"
#include "tests/tools/scratch.h"
#include "tools/capture/capture_file.h"
#include "tools/compare/views.h"
#include "tools/support/text.h"

namespace cowherd::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Consumer : public ::testing::Test, public Scratch {
 protected:
  Consumer() {
    write_capture(ruby_server(), path("app.json"));
    write_capture(hostile_server(), path("hostile.json"));
  }

  std::string output_of(const std::string& script) {
    const Outcome outcome = shell("set -eo pipefail; " + script);
    EXPECT_EQ(outcome.status, 0) << script << '\n' << outcome.err;
    return outcome.out;
  }

  std::string beside_family(const std::string& script) {
    return output_of("/usr/bin/python3 $SOURCE/tests/tools/family.py " + shell_word(script));
  }

  /// The document after the scripts of page.html have run, without those scripts.
  std::string in_chromium() {
    std::string page = output_of(
        std::string("HOME=$PWD chromium --headless --disable-gpu --disable-quic --no-first-run "
                    "--disable-background-networking --disable-component-update --disable-sync "
                    "--user-data-dir=profile --dump-dom file://$PWD/page.html") +
        (geteuid() == 0 ? " --no-sandbox" : ""));
    for (size_t at = 0; (at = page.find("<script")) != std::string::npos;) {
      page.erase(at, page.find("</script>", at) - at);
    }
    return page;
  }
};

TEST_F(Consumer, PprofOpensEveryMetric) {
  const std::string top = output_of(
      "pprof=$(HOME=$PWD /usr/bin/go tool -n pprof)\n"
      "for metric in copied written allocated allocations peak leaked; do\n"
      "  cowherd report app.json -f pprof -m $metric -o out.gz; $pprof -top -lines out.gz 2>&1\n"
      "done; cowherd report hostile.json -f pprof > out.gz; $pprof -top out.gz 2>&1");
  EXPECT_THAT(top, ContainsRegex("Type: copied.*of 400MB total.*Type: written.*of 400MB total.*"
                                 "alloc_space.*of 900MB.*alloc_objects.*of 5000 total.*"
                                 "inuse_space.*of 190MB.*leaked.*of 1(MB|024kB) total"));
  EXPECT_THAT(top, ContainsRegex("200MB +50.00% +load_catalog /srv/app.rb:18"));
  EXPECT_THAT(top, HasSubstr("</script>"));
  EXPECT_THAT(top, Not(HasSubstr("\x1b")));
}

TEST_F(Consumer, FlamegraphCountsEveryByte) {
  const std::string script = "perl $(dpkg -L libdevel-nytprof-perl | grep 'flamegraph.pl$') 2>&1";
  for (const std::string capture : {"app.json", "hostile.json"}) {
    const std::string svg =
        output_of(fmt::format("cowherd report -f folded {} | {}", capture, script));
    EXPECT_THAT(svg, HasSubstr("all (419,430,400 samples, 100%)"));
    EXPECT_THAT(svg, Not(HasSubstr("Ignored")));
  }
}

TEST_F(Consumer, PromtoolAcceptsAHostileName) {
  EXPECT_THAT(beside_family(
                  "cowherd ps $FAMILY -f prometheus -o out; promtool check metrics < out; cat out"),
              HasSubstr(R"(cowherd_family_unreadable_processes{family="a\"\\\\n) \\xff\\x1b"} 1)"));
}

TEST_F(Consumer, PsAgreesWithSmemAndNamesAZombie) {
  EXPECT_THAT(beside_family("cowherd ps $FAMILY -f json > ours; "
                            "smem -H -c 'pid rss pss uss' -P 'family[.]py' > theirs; "
                            "/usr/bin/python3 $SOURCE/tests/tools/against_smem.py ours theirs; "
                            "cowherd ps $FAMILY"),
              ContainsRegex("^4 processes take.*Not counted: [0-9]+ .*it has ended"));
}

TEST_F(Consumer, ThePageWorksByKeyboard) {
  output_of(
      "{ cowherd report app.json -f html; echo '<script>'; cat $SOURCE/tests/tools/drive_page.js; "
      "echo '</script>'; } > page.html");
  const std::string page = in_chromium();
  for (const char* seen :
       {"order advice,causes,processes,timeline,map,flames,sites,writers,heaps,sizes",
        "walked to app.rb:30 load_counters: 153 MiB (38%)", "zoomed 100% of 3",
        "reset to all: 400 MiB", "Matched: 200 MiB (50%)", "Matched: 3,000 (60%)",
        "sorted app.rb:30 load_counters|", "[heap], 192 KiB in: 2 copies of each page",
        "4 s: 100 MiB shared, 100 MiB copied, 20.0 MiB fresh", "marks ▼|●", "theme changed true"}) {
    EXPECT_THAT(page.substr(0, page.find("</title>")), HasSubstr(seen));
  }
}

TEST_F(Consumer, ThePageShowsWorkersBeforeALaunchersSubshells) {
  Capture capture = ruby_server();
  capture.processes.insert(capture.processes.begin() + 1, 20,
                           {.parent = 0, .command = "sh", .fresh_bytes = kMiB});
  write_capture(capture, path("app.json"));
  output_of("cowherd report app.json -o page.html");
  EXPECT_THAT(in_chromium(), ContainsRegex("└ sh.*>104<.*└ worker.*id=\"timeline\""));
}

TEST_F(Consumer, HostileNamesStayTextInThePage) {
  output_of("cowherd report hostile.json -f html -o page.html");
  const std::string page = in_chromium();
  EXPECT_THAT(page, ContainsRegex("id=\"notes\".*&lt;/script&gt;&lt;img src=x"));
  EXPECT_THAT(page, Not(HasSubstr("<img src=\"")));
}

TEST_F(Consumer, TheComparisonIsPlotted) {
  compare::Comparison comparison = compare::make_grid({"app"}, {{"G", {"a", kHostileName, "c"}}});
  comparison.cells[0].trials = {{2, 100 * kMiB}};
  comparison.cells[1].trials = {{1, 50 * kMiB}};
  write("page.html", as_html(comparison));
  EXPECT_THAT(in_chromium(), ContainsRegex("<h1>Use G=&lt;/script.*1. G=a: 2 s, 100 MiB.*<circle.*"
                                           "point best.*not run"));
}

}  // namespace
}  // namespace cowherd::testing
