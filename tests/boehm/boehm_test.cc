// Runs the same programs on the system's libgc and on the drop-in.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Words = std::vector<std::string>;

const std::string kFolder = COWHERD_BUILD_DIR "/lib/cowherd/boehm";
const std::string kCowherd = COWHERD_BUILD_DIR "/bin/cowherd";
const std::string kClient = COWHERD_BUILD_DIR "/tests/boehm/libgc_client";
const std::string kDemanding = COWHERD_BUILD_DIR "/tests/boehm/libgc_demanding";
const std::string kTests = COWHERD_SOURCE_DIR "/tests/boehm/";
const std::string kPrograms = COWHERD_SOURCE_DIR "/benchmarks/boehm/programs/";

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

class Libgc : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch_.data()), nullptr);
    setenv("HOME", scratch_.c_str(), 1);
    setenv("XDG_CACHE_HOME", scratch_.c_str(), 1);
    setenv("COWHERD_GC_STATS_FILE", path("stats").c_str(), 1);
  }
  void TearDown() override {
    // Nix makes its store read-only.
    run_program({"chmod", "-R", "u+w", scratch_});
    std::filesystem::remove_all(scratch_);
  }

  [[nodiscard]] std::string path(const std::string& name) const { return scratch_ + '/' + name; }

  static Outcome on_ours(const Words& command, Words environment = {}) {
    environment.push_back("LD_LIBRARY_PATH=" + kFolder);
    return run_program(command, environment);
  }

  /// The most that a process has reported since the last call. Only the drop-in reports any.
  uint64_t take_collections() {
    uint64_t most = 0;
    std::ifstream file(path("stats"));
    for (std::string line; std::getline(file, line);) {
      most = std::max(most, nlohmann::json::parse(line).at("count").get<uint64_t>());
    }
    std::filesystem::remove(path("stats"));
    return most;
  }

  /// Once as it comes, and once with a collection after every so many allocations.
  void expect_same_output(const Words& command, int stress, Words environment = {}) {
    const Outcome expected = run_program(command, environment);
    ASSERT_EQ(expected.status, 0) << expected.err;
    ASSERT_THAT(expected.out, Not(IsEmpty()));
    ASSERT_EQ(take_collections(), 0);
    for (const uint64_t least : {1, 300}) {
      const Outcome outcome = on_ours(command, environment);
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_TRUE(outcome.out == expected.out) << outcome.out.substr(0, 1000);
      EXPECT_GE(take_collections(), least);
      environment.push_back("COWHERD_GC_STRESS=" + std::to_string(stress));
    }
  }

 private:
  std::string scratch_ = ::testing::TempDir() + "libgc-XXXXXX";
};

class Scenario : public Libgc, public ::testing::WithParamInterface<std::string> {};

TEST_P(Scenario, HoldsOnBothLibraries) {
  const std::string& name = GetParam();
  if (!name.starts_with("only_ours")) {
    const Outcome stock = run_program({kClient, name});
    EXPECT_EQ(stock.status, 0) << "on the system's library: " << stock.err;
  }
  const Outcome ours = on_ours({kClient, name}, {"GC_MARKERS=3"});
  EXPECT_EQ(ours.status, 0) << ours.err;
  EXPECT_GT(take_collections(), 0);
}

INSTANTIATE_TEST_SUITE_P(Client, Scenario,
                         ::testing::ValuesIn(lines_of(run_program({kClient}).out)),
                         [](const auto& each) { return each.param; });

TEST_F(Libgc, GuileGivesTheSameOutput) {
  expect_same_output({"guile", "--no-auto-compile", kTests + "features.scm"}, 2000);
}

/// Nix 2.8 has no root for its base environment, and crashes on any library that collects during
/// the few hundred allocations that set it up.
constexpr int kNixStress = 1500;

TEST_F(Libgc, NixGivesTheSameOutput) {
  expect_same_output({"nix-instantiate", "--eval", "--strict", "--store", "dummy://", "--arg",
                      "packages", "500", kPrograms + "attrs.nix"},
                     kNixStress, {"GC_INITIAL_HEAP_SIZE=1M"});
}

TEST_F(Libgc, NixGivesTheSameOutputFromACoroutine) {
  std::filesystem::create_directories(path("source/inner"));
  const Words command = {"nix-instantiate",
                         "--eval",
                         "--read-write-mode",
                         "--store",
                         path("store"),
                         "--arg",
                         "dir",
                         path("source"),
                         kTests + "coroutine.nix"};
  expect_same_output(command, kNixStress, {"GC_INITIAL_HEAP_SIZE=1M"});
}

TEST_F(Libgc, PokeGivesTheSameOutput) {
  expect_same_output({"poke", "-q", "-L", kPrograms + "arrays.pk"}, 12000);
}

TEST_F(Libgc, W3mGivesTheSameOutput) {
  std::ofstream(path("page.html")) << run_program({"sh", kPrograms + "page.sh", "10"}).out;
  expect_same_output({"w3m", "-dump", "-cols", "120", "-T", "text/html", path("page.html")}, 100);
}

TEST_F(Libgc, CrystalCompilesAProgramThatGivesTheSameOutput) {
  const Outcome compiler =
      on_ours({"crystal", "build", "--no-debug", "-o", path("trees"), kPrograms + "trees.cr"});
  ASSERT_EQ(compiler.status, 0) << compiler.err;
  EXPECT_GT(take_collections(), 0);
  expect_same_output({path("trees"), "12"}, 2000);
}

TEST_F(Libgc, AForkedGuileChildMakesFourTimesLessPrivate) {
  const Words command = {"guile", kPrograms + "fork.scm", "4"};
  const Outcome stock = run_program(command);
  const Outcome ours = on_ours(command);
  for (const std::string moment : {"after (gc): Private_Dirty ", "after 10 MB: Private_Dirty "}) {
    const auto kilobytes = [&](const Outcome& outcome) {
      return std::stol(outcome.out.substr(outcome.out.find(moment) + moment.size()));
    };
    ASSERT_THAT(stock.out, HasSubstr(moment)) << stock.err;
    ASSERT_THAT(ours.out, HasSubstr(moment)) << ours.err;
    EXPECT_LT(4 * kilobytes(ours), kilobytes(stock)) << moment;
  }
}

TEST_F(Libgc, TheInitialHeapSizeIsHonouredAndABadOneIsNamed) {
  const Words command = {kClient, "objects_are_zeroed_aligned_and_found"};
  EXPECT_EQ(on_ours(command, {"GC_INITIAL_HEAP_SIZE=1G"}).status, 0);
  EXPECT_EQ(take_collections(), 0);
  const Outcome outcome = on_ours(command, {"GC_INITIAL_HEAP_SIZE=plenty"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("GC_INITIAL_HEAP_SIZE is ignored"));
  EXPECT_GT(take_collections(), 0);
}

TEST_F(Libgc, ItExportsOnlyWhatTheSystemsLibraryDoes) {
  const auto exports = [](const std::string& library) {
    return lines_of(run_program({"nm", "-D", "--defined-only", "-j", library}).out);
  };
  const Words ours = exports(kFolder + "/libgc.so.1");
  EXPECT_THAT(ours, ::testing::Contains("GC_malloc"));
  EXPECT_THAT(ours, ::testing::IsSubsetOf(exports(SYSTEM_LIBGC)));
}

TEST_F(Libgc, RunLoadsItOnlyWhenAsked) {
  for (const std::string choice : {"system", "cowherd"}) {
    const Outcome outcome = run_program({kCowherd, "run", "--gc", choice, "--", kClient,
                                         "threads_keep_their_arguments_objects_and_results"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("does not link")));
    EXPECT_EQ(take_collections() > 0, choice == "cowherd");
  }
}

TEST_F(Libgc, RunAndCompareNameMissingImportsAndStartNothing) {
  std::ofstream(path("a script")) << "#!/usr/bin/env " << kDemanding << '\n';
  std::filesystem::permissions(path("a script"), std::filesystem::perms::owner_all);
  for (const Words& command :
       std::vector<Words>{{kCowherd, "run", "--gc", "cowherd", "--", kDemanding},
                          {kCowherd, "run", "--gc", "cowherd", "--", path("a script")},
                          {kCowherd, "compare", "--vary", "gc=system,cowherd", "--", kDemanding}}) {
    const Outcome outcome = run_program(command);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr("lacks GC_enable_incremental, GC_set_find_leak\n"));
    EXPECT_THAT(outcome.out, IsEmpty());
  }
}

TEST_F(Libgc, RunReachesAProgramThatAnotherStarts) {
  const Outcome outcome = run_program({kCowherd, "run", "--gc", "cowherd", "--", "env", kClient,
                                       "unordered_finalizers_run_together"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("env does not link libgc.so.1"));
  EXPECT_GT(take_collections(), 0);
}

TEST_F(Libgc, CompareShowsTheCollectorsFigures) {
  const Outcome outcome =
      run_program({kCowherd, "compare", "--runs", "1", "--vary", "gc=system,cowherd", "--", kClient,
                   "unordered_finalizers_run_together"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("Collections"));
}

}  // namespace
}  // namespace cowherd::testing
