// The ways in which preloaded profilers have been known to fail the programs that they watch.

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "tests/run/profiled.h"
#include "tools/capture/capture_file.h"

namespace cowherd::testing {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

using Shim = ProfilerTest;

/// The sites that leaked exactly `bytes`, which is how the fixtures label them.
std::vector<Site> leaking(const Profiled& run, uint64_t bytes) {
  std::vector<Site> sites = run.capture.sites;
  std::erase_if(sites, [&](const Site& site) { return site.heap.leaked_bytes.value != bytes; });
  return sites;
}

TEST_F(Shim, NeedsOnlyLibcAndExportsNothingOfItsOwn) {
  const std::string shim = path("lib/cowherd/libcowherd-preload.so");
  const std::string needed = run_program({"readelf", "-d", shim}).out;
  EXPECT_THAT(needed, HasSubstr("[libc.so"));
  EXPECT_THAT(needed, Not(::testing::ContainsRegex("libstdc|libgcc|libm\\.|libunwind")));
  EXPECT_THAT(run_program({"nm", "-DC", "--defined-only", shim}).out, Not(HasSubstr("::preload")));
}

TEST_F(Shim, DoesNothingOutsideARun) {
  const Outcome outcome = run_program({fixture("frames"), "jumps"},
                                      {"LD_PRELOAD=" + path("lib/cowherd/libcowherd-preload.so")});
  EXPECT_EQ(outcome.out + outcome.err, "ok\n");
}

TEST_F(Shim, EachGenerationHasOneRecordAndItsOwnBaseline) {
  const Profiled run = profile({fixture("lives"), "generations"});
  ASSERT_EQ(run.capture.processes.size(), 4);
  std::istringstream lines(run.out);
  for (const Process& worker : run.with_role(Role::kWorker)) {
    pid_t pid = 0;
    pid_t parent = 0;
    lines >> pid >> parent;
    EXPECT_EQ(worker.pid, pid);
    EXPECT_EQ(worker.parent_pid, parent);
    EXPECT_EQ(run.capture.processes.at(worker.parent.value_or(-1)).pid, parent);
    EXPECT_THAT(worker.copied_bytes, IsAboutMiB(8));
  }
  EXPECT_THAT(run.capture.copied_bytes, IsAboutMiB(16));
}

TEST_F(Shim, ARepeatedPidGetsARecordOfItsOwn) {
  const Words isolated{"unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"};
  if (run_program(isolated + Words{"test", "-w", "/proc/sys/kernel/ns_last_pid"}).status != 0) {
    GTEST_SKIP() << "this kernel does not let a pid be chosen";
  }
  const std::vector<Process> workers =
      profile({fixture("lives"), "repeated-pid"}, {}, isolated).with_role(Role::kWorker);
  ASSERT_EQ(workers.size(), 2);
  EXPECT_EQ(workers[0].pid, workers[1].pid);
  EXPECT_THAT(workers[0].copied_bytes, IsAboutMiB(8));
  EXPECT_THAT(workers[1].copied_bytes, IsAboutMiB(16));
}

TEST_F(Shim, ARawCloneStaysOutOfItsParentsRecords) {
  const Profiled run = exactly({fixture("lives"), "raw-clone"});
  EXPECT_EQ(run.status, 0);
  EXPECT_LT(run.capture.processes.at(0).heap.allocations.value, 100);
}

TEST_F(Shim, HundredsOfHelpersAreFollowedAndFolded) {
  const Profiled run = profile({fixture("lives"), "helpers"});
  EXPECT_EQ(run.status, 0);
  uint64_t helpers = 0;
  for (const Process& helper : run.with_role(Role::kHelper)) helpers += helper.count;
  EXPECT_EQ(helpers, 200);
  EXPECT_LT(run.capture.processes.size(), 20);
  EXPECT_EQ(run.capture.processes.back().ended, "exit 42");
  EXPECT_THAT(run.capture.notes, Not(Contains(HasSubstr("static"))));
}

TEST_F(Shim, EveryEndingLeavesAResultAndItsStatus) {
  const std::tuple<const char*, const char*, int> endings[] = {
      {"exit", "exit 3", 3},     {"_exit", "exit 4", 4},   {"_Exit", "exit 5", 5},
      {"abort", "SIGABRT", 134}, {"term", "SIGTERM", 143}, {"kill", "SIGKILL", 137},
      {"exec", "exec", 0}};
  for (const auto& [way, ended, status] : endings) {
    SCOPED_TRACE(way);
    const Profiled run = profile({fixture("lives"), "ending", way});
    EXPECT_EQ(run.status, status);
    EXPECT_EQ(run.capture.processes.at(0).ended, ended);
    EXPECT_EQ(run.capture.processes.at(1).ended, ended);
    EXPECT_THAT(run.capture.processes.at(1).copied_bytes, IsAboutMiB(8));
    EXPECT_THAT(run.site("make_buffer").copied_bytes.value, IsAboutMiB(8));
  }
}

TEST_F(Shim, ADaemonsHabitsCostNeitherTheCaptureNorItsFiles) {
  for (const Words& user : {unprivileged(), Words{}}) {
    const Profiled run = profile({fixture("lives"), "daemon-habits", path("")}, {}, user);
    EXPECT_EQ(run.out, "intact\n");
    EXPECT_THAT(run.site("make_buffer").copied_bytes.value, IsAboutMiB(8));
    EXPECT_GT(run.capture.causes[Cause::kWritten], 6 * kMiB);
    EXPECT_GE(run.capture.processes.at(2).heap.allocated_bytes.value, kMiB);
  }
}

TEST_F(Shim, AProgramStartedAsAnotherUserIsFollowed) {
  const Profiled run = profile(unprivileged() + Words{fixture("sharing"), "written"}, {}, {});
  EXPECT_GT(run.site("make_sessions").copied_bytes.value, 80 * kMiB);
}

TEST_F(Shim, FramesNameTheLibraryThatWasLoadedAtTheTime) {
  fixture("libfirst.so");
  fixture("libsecond.so");
  const Profiled run = exactly({fixture("frames"), "reload"});
  EXPECT_EQ(run.out, "ok\n");
  for (const auto& [bytes, name] : {std::pair(2001, "first"), std::pair(3002, "second")}) {
    const Stack stack = leaking(run, bytes).at(0).stack;
    const Frame& frame = run.capture.frames[stack.at(0)];
    EXPECT_EQ(frame.function, std::string(name) + "_allocates");
    EXPECT_THAT(frame.module, EndsWith(std::string(name) + ".so"));
    EXPECT_TRUE(run.has_function(stack, "main"));
  }
}

TEST_F(Shim, ThreadLocalsAndAllocationOutsideMainDoNoHarm) {
  Words command{fixture("frames"), "thread-locals"};
  const std::string plugin = fixture("libfirst.so");
  for (int copy = 0; copy < 48; ++copy) {
    command.push_back(path("lib" + std::to_string(copy) + ".so"));
    run_program({"cp", plugin, command.back()});
  }
  const Profiled run = exactly(command);
  EXPECT_EQ(run.out, "ok\n");
  EXPECT_EQ(leaking(run, 2001).size(), 48);
  // Before main, after it, and at the end of a thread.
  for (const uint64_t bytes : {1001, 1002, 1003}) EXPECT_EQ(leaking(run, bytes).size(), 1) << bytes;
}

TEST_F(Shim, ACHostKeepsItsOwnExceptionHandling) {
  const Profiled run = exactly({fixture("c_host"), fixture("libfirst.so")});
  EXPECT_EQ(run.out, "ok\n");
  EXPECT_TRUE(run.has_function(leaking(run, 2001).at(0).stack, "use_plugin"));
}

TEST_F(Shim, CoroutinesAndFramesWithoutTablesAreSafe) {
  const Profiled run = exactly({fixture("frames"), "coroutine"});
  EXPECT_EQ(run.out, "ok\n");
  EXPECT_GE(leaking(run, 1005).at(0).stack.size(), 2);
  EXPECT_EQ(leaking(run, 1006).size(), 1);
}

TEST_F(Shim, TheUnwinderTouchesNoDescriptor) {
  EXPECT_EQ(exactly({fixture("frames"), "reused-descriptors"}).out, "ok\n");
}

TEST_F(Shim, ForkingAmongUnwindersAndLoadersNeverHangs) {
  fixture("libfirst.so");
  const Profiled run = exactly({fixture("frames"), "fork-under-fire"});
  EXPECT_EQ(run.out, "ok\n");
  const std::vector<Site> in_children = leaking(run, 1007);
  ASSERT_EQ(in_children.size(), 60);
  const auto is_whole = [&](const Site& site) { return run.has_function(site.stack, "main"); };
  EXPECT_GT(std::ranges::count_if(in_children, is_whole), 50);
}

TEST_F(Shim, AProgramsOwnFaultHandlerSeesOnlyItsOwnFaults) {
  const Profiled run = exactly({fixture("frames"), "protected-pages"});
  EXPECT_EQ(run.out, "ok\n");
  EXPECT_THAT(run.err, Not(HasSubstr("fixture:")));
}

TEST_F(Shim, AnotherPreloadStillSeesItsCalls) {
  const Profiled run =
      profile({fixture("heap"), "counts"}, {"--sample", "all"},
              unprivileged() + Words{"env", "LD_PRELOAD=" + fixture("libother_preload.so")});
  EXPECT_THAT(run.out, HasSubstr("the other preload saw the calls"));
  EXPECT_EQ(run.site("leak_blocks").heap.allocations.value, 1000);
}

TEST_F(Shim, AddressSanitizerStartsBehindIt) {
  const Profiled run = profile({compile_plain({"-fsanitize=address"}), "briefly"}, {},
                               unprivileged() + Words{"env", "ASAN_OPTIONS=detect_leaks=0"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.site("main").copied_bytes.value, IsAboutMiB(16));
}

TEST_F(Shim, ALimitThatLeavesNoRoomForTheRingIsNamed) {
  const Profiled run = profile({"true"}, {}, unprivileged() + Words{"prlimit", "--fsize=100000"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("File too large")));
}

TEST_F(Shim, AProgramsOwnOperatorNewIsStillReached) {
  EXPECT_EQ(exactly({fixture("own_new")}).out, "ok\n");
}

TEST_F(Shim, AMallocWithoutUsableSizeIsNotAskedForIt) {
  const Profiled run =
      profile({fixture("sharing"), "written-then-freed"}, {"--malloc", fixture("libbump.so")});
  EXPECT_EQ(run.status, 0);
  EXPECT_GT(run.site("make_sessions").copied_bytes.value, 80 * kMiB);
}

TEST_F(Shim, AProgramWithItsOwnMallocGetsPagesAndArenas) {
  const Profiled run = profile({fixture("own_malloc")});
  EXPECT_THAT(run.copied_in(SiteKind::kMapping), IsAboutMiB(16));
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("has a malloc of its own")));
}

TEST_F(Shim, AProgramThatItCannotEnterGetsTotalsAndANote) {
  for (const Words& command : {Words{fixture("static")}, Words{"env", "-i", fixture("stripped")}}) {
    const Profiled run = profile(command);
    EXPECT_EQ(run.status, 0);
    EXPECT_NEAR(run.capture.peak_pss_bytes, 33 * kMiB, 2 * kMiB);
    EXPECT_EQ(run.capture.processes.size(), 2);
    EXPECT_THAT(run.capture.notes, Contains(HasSubstr("has only the kernel's totals")));
  }
}

TEST_F(Shim, ASetuidProgramRunsAndIsNamed) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a file to another user";
  const std::string program = fixture("stripped");
  ASSERT_EQ(chown(program.c_str(), 65533, 65533) + chmod(program.c_str(), 04755), 0);
  const Profiled run = profile({program});
  EXPECT_EQ(run.status, 0);
  if (run.capture.copied_bytes != 0) GTEST_SKIP() << "setuid has no effect here";
  EXPECT_GT(run.capture.processes.at(0).peak_resident_bytes, 16 * kMiB);
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("cannot read the pages of stripped")));
}

TEST_F(Shim, AWorkerThatCannotBeReadIsNamed) {
  const Profiled run = profile({fixture("lives"), "secretive"});
  EXPECT_EQ(run.capture.processes.at(1).ended, "exit 0");
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("cannot read the pages of lives")));
}

TEST_F(Shim, TheProgramRunsOnWhileTheProfilerIsStopped) {
  const Profiled run = exactly({fixture("lives"), "abandoned", std::to_string(SIGSTOP)});
  EXPECT_EQ(run.out, "ran on\n");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.capture.notes, Contains(HasSubstr("records were dropped")));
}

TEST_F(Shim, TheProgramAndTheCaptureOutliveTheProfiler) {
  const std::string file = path("capture.json");
  // The pipe keeps the shell waiting until the program has ended too.
  const Outcome outcome =
      run_program({"sh", "-c", R"("$@" | cat)", "sh", cowherd(), "run", "--sample", "all", "-o",
                   file, "--", fixture("lives"), "abandoned", std::to_string(SIGKILL), file});
  EXPECT_EQ(outcome.out, "ran on\n");
  const Capture capture = read_capture(file);
  EXPECT_TRUE(capture.running);
  EXPECT_THAT(capture.copied_bytes, IsAboutMiB(8));
}

}  // namespace
}  // namespace cowherd::testing
