// Planted losses of sharing: how much, where, why, and by whom.

#include <unistd.h>

#include <map>

#include "tests/run/profiled.h"
#include "tools/support/file.h"

namespace cowherd::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class Sharing : public ProfilerTest {
 protected:
  /// Whatever the scene, the parts must add up to the whole.
  Profiled scene(const Words& words, const Words& options = {},
                 const Words& wrapper = unprivileged()) {
    Profiled run = profile(Words{fixture("sharing")} + words, options, wrapper);
    EXPECT_EQ(run.status, 0);
    uint64_t by_site = 0;
    for (const Site& site : run.capture.sites) by_site += site.copied_bytes.value;
    EXPECT_EQ(by_site, run.capture.copied_bytes);
    EXPECT_EQ(run.capture.causes.known() + run.capture.causes[Cause::kUnknown], by_site);
    return run;
  }
};

double share(uint64_t part, const Profiled& run) {
  return static_cast<double>(part) / static_cast<double>(run.capture.copied_bytes);
}

TEST_F(Sharing, EachPlantedSiteGetsItsBytes) {
  const Profiled run = scene({"sites"});
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(200));
  EXPECT_THAT(run.site("make_buffer").copied_bytes.value, IsAboutMiB(64));
  EXPECT_THAT(run.site("make_arena").copied_bytes.value, IsAboutMiB(32));
  EXPECT_THAT(run.copied_in(SiteKind::kData), IsAboutMiB(32));
  EXPECT_NEAR(run.site("make_sessions").copied_bytes.value, 62 * kMiB, 6.2 * kMiB);
  EXPECT_LT(run.site("make_read_only").copied_bytes.value, 64 * kKiB);
  // Its error is of 95%. Two and a half times that fails one run in a million.
  const Estimate small = run.site("make_settings").copied_bytes;
  EXPECT_NEAR(small.value, 7.9 * kMiB, 2.5 * small.error);
  EXPECT_LT(small.error, 2 * kMiB);
  ASSERT_EQ(run.with_role(Role::kWorker).size(), 2);
  for (const Process& worker : run.with_role(Role::kWorker)) {
    EXPECT_THAT(worker.copied_bytes, IsAboutMiB(100));
    EXPECT_THAT(worker.fresh_bytes, IsAboutMiB(8));
    EXPECT_THAT(worker.shared_bytes, IsAboutMiB(33));
  }
}

struct Planted {
  const char* scene;
  Cause cause;
  const char* writer;
};

class PlantedCause : public Sharing, public ::testing::WithParamInterface<Planted> {};

TEST_P(PlantedCause, GetsNineTenthsAndItsWriterLeads) {
  const Profiled run = scene({GetParam().scene});
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(96));
  EXPECT_GT(share(run.capture.causes[GetParam().cause], run), 0.9);
  EXPECT_GT(share(run.capture.children_wrote_bytes, run), 0.9);
  if (run.err.find("writers are unknown") != std::string::npos) GTEST_SKIP() << "perf is denied";
  const auto bytes_of = [](const Writer& writer) {
    return writer.stack.empty() ? 0 : writer.copied_bytes.value;
  };
  ASSERT_FALSE(run.capture.writers.empty());
  const Writer top = std::ranges::max(run.capture.writers, {}, bytes_of);
  EXPECT_TRUE(run.has_function(top.stack, GetParam().writer));
  EXPECT_TRUE(run.has_function(top.stack, "main"));
}

INSTANTIATE_TEST_SUITE_P(
    Scenes, PlantedCause,
    ::testing::Values(Planted{"written", Cause::kWritten, "update_blocks"},
                      Planted{"written-then-freed", Cause::kWritten, "update_blocks"},
                      Planted{"written-then-shrunk", Cause::kWritten, "update_blocks"},
                      Planted{"touched", Cause::kTouched, "count_references"},
                      Planted{"allocator", Cause::kAllocator, "drop_blocks"},
                      Planted{"hole-reuse", Cause::kHoleReuse, "refill_holes"}));

TEST_F(Sharing, WithoutPerfOnlyTheWritersAreMissing) {
  const Profiled run = scene({"touched"}, {}, unprivileged() + Words{fixture("refuse_perf")});
  EXPECT_GT(share(run.capture.causes[Cause::kTouched], run), 0.9);
  EXPECT_TRUE(run.capture.writers.empty());
  EXPECT_THAT(run.capture.notes, Contains(StartsWith("writers are unknown: ")));
}

TEST_F(Sharing, BystandersAreToldFromWhatWasWritten) {
  const Profiled run = scene({"bystanders"}, {"--sample", "4k"});
  const Site counters = run.site("make_counter");
  const Site bystanders = run.site("make_bystander");
  EXPECT_GT(bystanders.copied_bytes.value, 80 * kMiB);
  EXPECT_EQ(bystanders.written_bytes, 0);
  EXPECT_GT(counters.written_bytes, counters.copied_bytes.value * 0.9);
  EXPECT_NEAR(counters.changed_bytes, 2 * 48 * 1024, 48 * 1024);
}

TEST_F(Sharing, AParentThatWritesIsCountedOnce) {
  for (const char* workers : {"1", "4"}) {
    const Profiled run = scene({"parent-writes", workers});
    EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(48));
    EXPECT_GT(share(run.capture.parent_wrote_bytes, run), 0.9);
    EXPECT_GT(share(run.capture.causes[Cause::kWritten], run), 0.9);
  }
}

TEST_F(Sharing, ALaterForkDoesNotHideWhatTheParentWrote) {
  const Profiled run = scene({"parent-writes-between-forks"});
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(48));
  EXPECT_GT(share(run.capture.parent_wrote_bytes, run), 0.9);
  EXPECT_GT(share(run.capture.causes[Cause::kWritten], run), 0.9);
}

TEST_F(Sharing, EightIdleChildrenCostNothingAndGetNoAdvice) {
  const Profiled run = scene({"idle", "256", "8"});
  EXPECT_THAT(run.capture.peak_pss_bytes, IsAboutMiB(258));
  EXPECT_LT(run.capture.copied_bytes, kMiB);
  EXPECT_THAT(run.err, ::testing::Not(HasSubstr("Save up to")));
  for (const Site& site : run.capture.sites) {
    EXPECT_THAT(site.name, ::testing::Not(::testing::ContainsRegex("cowherd|unwind")));
  }
}

TEST_F(Sharing, ADaemonizingParentCopiesNothingAndIsWaitedFor) {
  const Profiled run = scene({"daemonize", "1500"});
  EXPECT_LT(run.capture.copied_bytes, kMiB);
  EXPECT_THAT(run.err, HasSubstr("waiting for 1 process"));
  ASSERT_EQ(run.capture.processes.size(), 2);
  EXPECT_EQ(run.capture.processes[1].ended, "exit 0");
  EXPECT_LT(run.capture.processes[1].copied_bytes, kMiB);
  EXPECT_THAT(run.capture.processes[1].fresh_bytes, IsAboutMiB(48));
}

TEST_F(Sharing, APromotedWorkerIsTheBaselineForItsOwnWorkers) {
  const Profiled run = scene({"promotion"});
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(32));
  EXPECT_THAT(run.site("make_buffer").copied_bytes.value, IsAboutMiB(32));
  ASSERT_EQ(run.capture.processes.size(), 4);
  EXPECT_EQ(run.capture.processes[3].parent, 1);
  EXPECT_THAT(run.capture.processes[3].shared_bytes, IsAboutMiB(32));
}

TEST_F(Sharing, PagesThatWereNeverSharedAreNoCopies) {
  EXPECT_LT(scene({"cousins"}).capture.copied_bytes, kMiB);
  const Profiled run = scene({"lookalikes"});
  EXPECT_LT(run.capture.copied_bytes, kMiB);
  EXPECT_THAT(run.capture.processes.at(1).fresh_bytes, IsAboutMiB(200));
}

TEST_F(Sharing, HugePagesAreCountedByTheirParts) {
  const Profiled first_half = scene({"huge-pages", "0"});
  if (first_half.err.find("approximate") != std::string::npos) GTEST_SKIP() << "no PAGEMAP_SCAN";
  EXPECT_THAT(first_half.capture.copied_bytes, IsAboutMiB(64));
  EXPECT_THAT(scene({"huge-pages", "256"}).capture.copied_bytes, IsAboutMiB(64));
}

TEST_F(Sharing, PagesAreFoundInATebibyteOfReservation) {
  EXPECT_THAT(scene({"reservation"}).capture.copied_bytes, IsAboutMiB(16));
}

TEST_F(Sharing, CopiesThatAreFreedBeforeExitStillCount) {
  EXPECT_THAT(scene({"frees-before-exit"}).capture.copied_bytes, IsAboutMiB(48));
}

TEST_F(Sharing, WhatAWorkerCopiesAfterItIsToldToStopIsLeftOutAndNoted) {
  const Profiled run = scene({"shutdown"});
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(8));
  EXPECT_THAT(run.capture.processes.at(1).copied_bytes, IsAboutMiB(8));
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("while they shut down")));
}

class OverMalloc : public Sharing, public ::testing::WithParamInterface<const char*> {
 protected:
  std::string library() {
    if (name_ == "cowherd") return install("lib/libcowherd-malloc.so");
    const std::map<std::string, std::string> files{{"glibc", "libc.so.6"},
                                                   {"jemalloc", "libjemalloc.so.2"},
                                                   {"mimalloc", "libmimalloc.so.2"},
                                                   {"tcmalloc", "libtcmalloc_minimal.so.4"}};
    return COWHERD_SYSTEM_LIBRARIES "/" + files.at(name_);
  }

  Words choose() {
    const std::string path = library();
    if (name_ == "glibc") return {"--malloc", "system"};
    return {"--malloc", name_ == "jemalloc" ? path : name_};
  }

 private:
  std::string name_ = GetParam();
};

TEST_P(OverMalloc, SitesAndCausesAreFound) {
  const Profiled run = scene({"written"}, choose());
  EXPECT_EQ(run.capture.malloc, GetParam());
  EXPECT_NEAR(run.site("make_sessions").copied_bytes.value, 93 * kMiB, 9.3 * kMiB);
  EXPECT_GT(share(run.capture.causes[Cause::kWritten], run), 0.9);
}

TEST_P(OverMalloc, SamplingAllGivesThePlantedCounts) {
  const Profiled run = profile({fixture("heap"), "counts"}, choose() + Words{"--sample", "all"});
  const auto figures = [&](const char* function) {
    const HeapUse use = run.site(function).heap;
    EXPECT_EQ(use.allocations.error + use.allocated_bytes.error, 0);
    return std::array{use.allocations.value, use.allocated_bytes.value, use.peak_bytes.value,
                      use.leaked_bytes.value};
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(figures("leak_blocks"), ElementsAre(1000, 100'000, 100'000, 100'000));
  EXPECT_THAT(figures("churn_blocks"), ElementsAre(20'000, 4'000'000, 0, 0));
  EXPECT_THAT(figures("reach_peak"), ElementsAre(500, 5'000'000, 5'000'000, 0));
  EXPECT_THAT(figures("use_every_entry"), ElementsAre(13, 13 * 64, 0, 0));
  EXPECT_THAT(figures("grow_block"), ElementsAre(10, 55'000, 0, 10'000));
}

TEST_P(OverMalloc, ExceptionsJumpsAndTheNewHandlerWork) {
  const Outcome plain = run_program({fixture("frames"), "jumps"}, {"LD_PRELOAD=" + library()});
  const Profiled run = profile({fixture("frames"), "jumps"}, choose() + Words{"--sample", "all"});
  // mimalloc's operator new may abort where others throw.
  EXPECT_TRUE(plain.out == "ok\n" || GetParam() == std::string("mimalloc"));
  EXPECT_EQ(run.out, plain.out);
  EXPECT_EQ(run.status, plain.status);
}

TEST_P(OverMalloc, ItMayBeLinkedInstead) {
  const Profiled run =
      profile({compile_plain({library(), "-Wl,-rpath," + path("lib")}), "briefly"});
  EXPECT_EQ(run.capture.malloc, GetParam());
  EXPECT_THAT(run.site("main").copied_bytes.value, IsAboutMiB(16));
}

INSTANTIATE_TEST_SUITE_P(Each, OverMalloc,
                         ::testing::Values("glibc", "cowherd", "jemalloc", "mimalloc", "tcmalloc"),
                         [](const auto& each) { return each.param; });

using Heap = ProfilerTest;

TEST_F(Heap, SampledFiguresAreWithinTheirError) {
  const HeapUse use = profile({fixture("heap"), "sampled"}).site("churn_blocks").heap;
  EXPECT_NEAR(use.allocations.value, 2e6, 2.5 * use.allocations.error);
  EXPECT_NEAR(use.allocated_bytes.value, 4e8, 2.5 * use.allocated_bytes.error);
  EXPECT_NEAR(use.allocations.error, 25'000, 2'500);
}

TEST_F(Heap, ThreadsLoseNoCount) {
  const HeapUse use = exactly({fixture("heap"), "threads"}).site("churn_blocks").heap;
  EXPECT_EQ(use.allocations.value, 200'000);
  EXPECT_EQ(use.leaked_bytes.value, 0);
}

TEST_F(Heap, InheritedBlocksAreToldFromNewOnes) {
  const Process child = exactly({fixture("heap"), "inheritance"}).capture.processes.at(1);
  EXPECT_EQ(child.heap.leaked_bytes.value, 100'000);
  EXPECT_NEAR(child.inherited_bytes.value, 5 * kMiB, 100 * kKiB);
}

TEST_F(Heap, FramesHaveFunctionFileAndLineAndSizesAreBinned) {
  const Profiled run = exactly({fixture("heap"), "counts"});
  const Stack stack = run.site("call_inlined").stack;
  ASSERT_GE(stack.size(), 2);
  const Frame& inner = run.capture.frames[stack[0]];
  EXPECT_THAT(inner.function, HasSubstr("inlined_helper"));
  EXPECT_THAT(inner.file, ::testing::EndsWith("heap.cc"));
  EXPECT_EQ(inner.line, std::stoi(run.out));
  EXPECT_EQ(run.capture.frames[stack[1]].function, "call_inlined");
  const auto bucket = std::ranges::find(run.capture.sizes, 256, &SizeBucket::up_to_bytes);
  ASSERT_NE(bucket, run.capture.sizes.end());
  EXPECT_EQ(bucket->allocations.value, 20'000);
}

TEST_F(Heap, AStrippedFrameHasAnOffsetAndNoName) {
  const Profiled run = profile({fixture("stripped")});
  const auto bytes_of = [](const Site& site) { return site.copied_bytes.value; };
  const Site top = std::ranges::max(run.capture.sites, {}, bytes_of);
  EXPECT_EQ(run.capture.frames.at(top.stack.at(0)).function, "");
  EXPECT_THAT(run.err, HasSubstr("stripped+0x"));
}

TEST_F(Heap, CountsAgreeWithValgrindOnARealProgram) {
  std::string lines;
  for (int line = 0; line < 2000; ++line) lines += std::to_string(line * line) + " of them\n";
  replace_file(path("input"), lines, Readers::kAnyone);
  const Words sed{"sed", "-E", "s/([0-9]+) (of)/\\2 \\1/", path("input")};
  std::string report = run_program(Words{"valgrind", "--run-libc-freeres=no"} + sed).err;
  std::erase(report, ',');
  uint64_t allocations = 0;
  uint64_t bytes = 0;
  ASSERT_EQ(std::sscanf(&report.at(report.find("total heap usage")),
                        "total heap usage: %lu allocs %*u frees %lu", &allocations, &bytes),
            2);
  const HeapUse use = exactly(sed).capture.processes.at(0).heap;
  EXPECT_GT(allocations, 2000);
  EXPECT_EQ(use.allocations.value, allocations);
  EXPECT_EQ(use.allocated_bytes.value, bytes);
}

}  // namespace
}  // namespace cowherd::testing
