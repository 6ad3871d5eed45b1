// The grid of `cowherd compare`, and what it concludes from planted runs.

#include <gmock/gmock.h>

#include "tests/tools/captures.h"
#include "tools/compare/judge.h"
#include "tools/compare/views.h"
#include "tools/support/error.h"

namespace cowherd::compare {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Five runs for each cell, scattered by 10% in time around its seconds and MiB.
Comparison planted(const std::string& axis, const std::vector<std::pair<double, uint64_t>>& cells) {
  Comparison comparison = make_grid({"./app", "a b"}, {parse_axis(axis)});
  for (size_t i = 0; i < cells.size(); ++i) {
    Cell& cell = comparison.cells[i];
    cell.environment = {describe(comparison, cell)};
    for (const double scatter : {1.1, 0.9, 1.0, 0.95, 1.05}) {
      cell.trials.push_back({cells[i].first * scatter, cells[i].second * testing::kMiB});
    }
  }
  return comparison;
}

TEST(Grid, HoldsEveryCombination) {
  const Comparison grid = make_grid({}, {parse_axis("A=1, 2"), parse_axis("B=,x\\,y=z")});
  ASSERT_EQ(grid.cells.size(), 4);
  EXPECT_THAT(grid.cells[1].values, ElementsAre("1", "x,y=z"));
  EXPECT_THAT(grid.cells[2].values, ElementsAre("2", ""));
  EXPECT_EQ(describe(grid, grid.cells[2]), "A=2 B=(as is)");
  EXPECT_THROW((void)parse_axis("jemalloc"), Error);
  EXPECT_THROW((void)make_grid({}, {parse_axis("A=1"), parse_axis("A=2")}), Error);
}

TEST(Judge, MarksTradeOffsAndEndsWithTheLineToPaste) {
  const Comparison comparison = planted("G=a,b,c,d", {{2, 100}, {1, 100}, {4, 20}, {4, 50}});
  EXPECT_THAT(judge(comparison).is_best, ElementsAre(false, true, true, false));
  const std::string text = as_text(comparison, {});
  EXPECT_THAT(text, ContainsRegex("b +1 s ±10% +-50% +100 MiB ±0% +noise .*\\*"));
  EXPECT_THAT(text, ::testing::EndsWith("80% less memory and 100% more time.\nG=c ./app 'a b'\n"));
}

TEST(Judge, KeepsTheFirstSettingWhenDifferencesAreNoise) {
  EXPECT_EQ(judge(planted("G=a,b", {{1, 100}, {0.94, 99}})).conclusion,
            "Keep G=a: every difference from it is noise.");
}

TEST(Judge, AFailedCellIsShownAndNeverChosen) {
  Comparison comparison = planted("G=a,b,c", {{1, 1}, {2, 100}});
  comparison.cells[0].failure = "timed out";
  EXPECT_THAT(as_text(comparison, {}),
              ContainsRegex("a +timed out\n.*c +not run\n.*--log.*Only G=b"));
}

TEST(Views, CollectorFiguresAreAddedOverHeaps) {
  Comparison comparison = planted("G=a", {{1, 1}});
  for (Trial& trial : comparison.cells[0].trials) {
    trial.collector = parse_collector_stats(
        "{\"count\":3,\"max_pause_ns\":5000000,\"heap_bytes\":1024,\"new\":1}\n"
        "{\"count\":4,\"max_pause_ns\":2000000,\"heap_bytes\":1024}\n{\"count\":9");
  }
  EXPECT_THAT(as_text(comparison, {}), ContainsRegex("7 +0.00 ms +5.00 ms +2.00 KiB"));
  EXPECT_FALSE(parse_collector_stats(""));
}

TEST(Views, CsvCellsAreNeverFormulas) {
  const std::string csv = as_csv(planted("G=-1,=cmd|\"x\"", {{1, 1}}));
  EXPECT_THAT(csv, HasSubstr("\n-1,ok,5,true,1,0.9,1.1,1048576,"));
  EXPECT_THAT(csv, HasSubstr("\n\"'=cmd|\"\"x\"\"\",not run,0,false,,,,,,,,,,,,\n"));
}

}  // namespace
}  // namespace cowherd::compare
