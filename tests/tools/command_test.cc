// The `cowherd` command, as a shell sees it.

#include <gmock/gmock.h>

#include "tests/tools/captures.h"
#include "tests/tools/scratch.h"
#include "tools/capture/capture_file.h"

namespace cowherd::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Command : public ::testing::Test, public Scratch {
 protected:
  Command() { write_capture(ruby_server(), path("app.json")); }

  void expect_refusal(const std::string& script, int status, const std::string& cause) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, status) << script;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.err.find('\n'), outcome.err.size() - 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
};

TEST_F(Command, MistakesGetOneLineAndASuggestion) {
  expect_refusal("cowherd reprot app.json", 2, "did you mean 'report'?");
  expect_refusal("cowherd report app.json --fromat=html", 2, "did you mean '--format'?");
  expect_refusal("cowherd report app.json --metric leak", 2, "did you mean 'leaked'?");
  expect_refusal("cowherd report app.json --max-pss lots", 2, "--max-pss: 'lots' is not a size");
  expect_refusal("cowherd report app.json -o ./app.json", 2, "would overwrite the capture");
  expect_refusal("cowherd diff app.json", 2, "AFTER is required");
  expect_refusal("cowherd report $'no\\nsuch'", 1, "no\\nsuch: No such file");
  expect_refusal("cowherd report app.json > /dev/full", 1, "No space left");
  expect_refusal("truncate -s 9G big; cowherd report big", 1, "larger than the limit of 512 MiB");
  expect_refusal("cowherd ps 999999999", 1, "there is no process");
}

TEST_F(Command, TheManualHasEveryOption) {
  const Outcome outcome = shell(R"(
      LC_ALL=C man --warnings -l $SOURCE/tools/cli/cowherd.1 > manual
      for command in $(cowherd --help | sed -n '/^Commands/,/^$/s/^  \([a-z]*\).*/\1/p'); do
        for word in "cowherd $command" $(cowherd $command --help | grep -oP '^  (-.,)?\K--[a-z-]+'); do
          grep -qe "$word" manual && echo "$word" || echo "the manual lacks $word" >&2
        done
      done)");
  EXPECT_THAT(outcome.out, HasSubstr("--max-copied"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(Command, BashCompletesCommandsOptionsAndChoices) {
  EXPECT_EQ(shell(R"(
      . $SOURCE/tools/cli/completion.bash
      try() { COMP_WORDS=(cowherd "$@") COMP_CWORD=$#; _cowherd cowherd; echo "${COMPREPLY[*]}"; }
      try rep; try report --max; try report x -m alloc; try ps --format ''; try report app)")
                .out,
            "report\n--max-copied --max-pss\nallocated allocations\ntext json prometheus\n\n");
}

TEST_F(Command, ABudgetNamesWhatWentOver) {
  EXPECT_EQ(shell("cowherd report app.json --max-copied 400M --max-pss '0.7 GiB'").status, 0);
  expect_refusal("cowherd report app.json --max-copied 200M --max-pss 2G -o out", 3,
                 "over budget: copied memory is 400 MiB, 200 MiB over --max-copied 200 MiB\n");
  expect_refusal("cowherd report app.json --max-pss 512m -o out", 3, "peak memory is 680 MiB");
}

TEST_F(Command, CopiesThatWereNotCountedPassNoBudget) {
  Capture capture = ruby_server();
  capture.malloc = "";
  capture.copied_bytes = 0;
  write_capture(capture, path("app.json"));
  expect_refusal("cowherd report app.json --max-copied 1G -o out", 1, "cannot check --max-copied");
  EXPECT_THAT(shell("cat out").out, HasSubstr("could not be told from fresh"));
}

TEST_F(Command, NarrowsToAProcessAndAMemorySize) {
  EXPECT_THAT(shell("cowherd report - --memory 1g < app.json").out, HasSubstr("holds 6 workers"));
  EXPECT_EQ(shell("cowherd report app.json --pid 101 -m peak -f folded").out,
            "app.rb:50 <main>;app.rb:30 load_counters 94371840\n");
}

TEST_F(Command, AWorkerAloneShowsItsHeap) {
  Capture capture = ruby_server();
  capture.sites[2].copied_bytes = {};
  write_capture(capture, path("app.json"));
  EXPECT_THAT(shell("cowherd report app.json --pid 101").out,
              ContainsRegex("90.0 MiB +100% +app.rb:30"));
}

TEST_F(Command, TheOutputsNameChoosesTheFormatUnlessOneIsGiven) {
  EXPECT_THAT(shell("cowherd report app.json -o a.html; cat a.html").out, HasSubstr("<script"));
  EXPECT_EQ(shell("cowherd report app.json -o a.pb.gz; gzip -t a.pb.gz").status, 0);
  EXPECT_EQ(shell("cowherd ps $$ -o a.prom; head -c 6 a.prom").out, "# HELP");
  EXPECT_EQ(shell("cowherd report app.json -f text -o a.html; head -c 4 a.html").out, "ruby");
}

TEST_F(Command, AReplacedReportStaysPrivate) {
  EXPECT_EQ(shell("touch a; chmod 640 a; cowherd report app.json -o a; stat -c %a a").out, "640\n");
}

TEST_F(Command, ColoursOnlyATerminalThatWantsIt) {
  const std::string on_terminal = " script -qec 'stty cols 70; cowherd report app.json' /dev/null";
  EXPECT_THAT(shell("TERM=xterm NO_COLOR=" + on_terminal).out, HasSubstr("\x1b[1m"));
  const std::string plain = shell("TERM=xterm NO_COLOR=1" + on_terminal + " | tr -d '\\r'").out;
  EXPECT_EQ(plain, shell("COLUMNS=70 cowherd report app.json").out);
  EXPECT_THAT(plain, Not(HasSubstr("\x1b")));
}

TEST_F(Command, IsQuietOnAClosedPipe) {
  for (const std::string prelude : {"", "trap '' PIPE;"}) {
    const Outcome outcome = shell(prelude + "cowherd ps $$ --interval 0.01 | head -1");
    EXPECT_THAT(outcome.out, HasSubstr("in all"));
    EXPECT_EQ(outcome.err, "");
    EXPECT_FALSE(outcome.timed_out);
  }
}

TEST_F(Command, PsNamesAProcessThatItMayNotRead) {
  // Root may read everything, so it gives that up; a process that is not dumpable is then closed.
  write("closed.py", R"(
import ctypes, os, subprocess, sys
if os.geteuid() == 0:
    os.setuid(65534)
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
child = subprocess.Popen("cat", stdin=subprocess.PIPE)
subprocess.run(["./cowherd", "ps", str(os.getpid())])
child.communicate()
)");
  EXPECT_THAT(shell("cp $BIN/cowherd .; chmod a+rx . cowherd; /usr/bin/python3 closed.py").out,
              ContainsRegex("^1 process takes.* cat .*Not counted: .*permission denied"));
}

TEST_F(Command, WatchingEndsWithTheProcess) {
  const Outcome outcome = shell(
      "(until [ -e seen ]; do sleep 0.05; done) & cowherd ps $! --interval 0.05 -o seen; cat seen");
  EXPECT_THAT(outcome.err, HasSubstr("has ended"));
  EXPECT_THAT(outcome.out, ContainsRegex("PID +Process +Resident"));
}

TEST_F(Command, GaugesDoNotOutliveTheirFamily) {
  EXPECT_EQ(shell("(until [ -e a.prom ]; do sleep 0.05; done) &"
                  "cowherd ps $! --interval 0.05 -o a.prom; grep -v '^#' a.prom")
                .out,
            "cowherd_family_processes{family=\"bash\"} 0\n");
}

#ifndef __SANITIZE_ADDRESS__  // These preload the shim into other programs.

TEST_F(Command, ACaptureKeepsTheOptionsOfItsRun) {
  shell("cowherd run --no-adapters --sample all -o run.json true");
  EXPECT_THAT(read_capture(path("run.json")).options,
              ::testing::ElementsAre("--sample", "all", "--no-adapters"));
}

TEST_F(Command, AProgramWithoutTheShimIsNotGivenItsLaunchersMalloc) {
  shell("cowherd run -o kept.json env sleep 0.1; cowherd run -o lost.json env -i sleep 0.1");
  EXPECT_EQ(read_capture(path("kept.json")).malloc, "glibc");
  EXPECT_EQ(read_capture(path("lost.json")).malloc, "");
}

TEST_F(Command, CompareInterleavesRunsAndKeepsTheirOutputApart) {
  write("app.py", R"(
import os
print(os.environ["SIZE"], flush=True)
heap = bytearray(b"x") * (int(os.environ["SIZE"]) << 20)
with open(os.environ["COWHERD_GC_STATS_FILE"], "a") as stats:
    print('{"count": %s}' % os.environ["SIZE"], file=stats)
if os.fork() == 0:
    heap[::4096] = bytes(len(heap) // 4096)
    os._exit(0)
os.wait()
)");
  const Outcome outcome = shell(R"(
      cowherd compare --vary SIZE=64,bad,8 --runs 3 --log log -f json -o out /usr/bin/python3 app.py
      /usr/bin/python3 -c 'if True:
        import json
        for cell in json.load(open("out"))["cells"]:
          print(cell["status"], cell["runs"], cell["chosen"], *(
              [cell["collections"]["median"], cell["copied_bytes"]["median"] // (8 << 20)]
              if cell["runs"] else []))'
      grep -xE '[0-9a-z]+' log | xargs)");
  EXPECT_EQ(outcome.out,
            "ok 3 False 64 8\nfailed: exit 1 0 False\nok 3 True 8 1\n64 bad 8 8 64 8 64\n");
  EXPECT_THAT(outcome.err, HasSubstr("[3/9] SIZE=8\n"));
}

TEST_F(Command, CompareWarnsOfAChildThatCrashed) {
  write("app.py", R"(
import os
if os.fork():
    os.wait()
elif os.environ["A"] == "2":
    os.abort()
)");
  const Outcome outcome =
      shell("ulimit -c 0; cowherd compare --vary A=1,2 --runs 1 /usr/bin/python3 app.py");
  EXPECT_THAT(outcome.out, HasSubstr("\n\nWarning: With A=2, a child died of SIGABRT.\n"));
}

TEST_F(Command, CompareShowsATimeoutAndFailsWhenNothingWasMeasured) {
  const Outcome outcome = shell("cowherd compare --vary A=1 --timeout 0.2 -- sleep 100");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("timed out"));
}

TEST_F(Command, AnInterruptKeepsTheFinishedCells) {
  const Outcome outcome = shell(R"(
      cowherd compare --vary A=go,stop -f csv -- \
        sh -c '[ $A = go ] || { touch begun; exec sleep 100; }' &
      until [ -e begun ]; do sleep 0.05; done; kill $!; wait $!)");
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.out, ContainsRegex("\ngo,ok,1,.*\nstop,not run,0,"));
}

TEST_F(Command, CompareRefusesABadSettingBeforeItRunsAnything) {
  expect_refusal("cowherd compare --vary gc=system,boehm -- true", 2, "not 'boehm'");
  expect_refusal("cowherd compare --vary A=1,2 -o no/such -- true", 1, "cannot write no/such");
  expect_refusal("cowherd compare --vary A=1,2", 2, "name a program");
}

#endif

}  // namespace
}  // namespace cowherd::testing
