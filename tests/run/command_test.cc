// `cowherd run` and `cowherd doctor` as an operator meets them, and real servers under them.

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "allocator/os/descriptor.h"
#include "tests/run/profiled.h"
#include "tools/capture/capture_file.h"
#include "tools/support/file.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Run : public ProfilerTest {
 protected:
  /// It must fail with one line, before the program has done anything.
  void expect_refusal(const Words& words, int status, const std::string& text) {
    const Outcome outcome = run_program(unprivileged() + Words{cowherd(), "run"} + words);
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(text));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  }

  std::string script(const std::string& name, const std::string& text) {
    replace_file(path(name), text, Readers::kAnyone);
    return path(name);
  }
};

TEST_F(Run, LeavesInputOutputAndStatusAlone) {
  const Outcome outcome = run_program(
      {"sh", "-c", R"(echo in | "$0" run -- sh -c 'cat; ls /proc/self/fd; exit 9')", cowherd()});
  EXPECT_EQ(outcome.status, 9);
  EXPECT_EQ(outcome.out, "in\n" + run_program({"ls", "/proc/self/fd"}).out);
}

TEST_F(Run, BadRequestsGetOneClearLine) {
  const Words echo{"--", "echo", "ran"};
  expect_refusal({"--", "no-such-program"}, 127, "'no-such-program': command not found");
  expect_refusal({"--", "A=1", "true"}, 127, "set variables before");
  expect_refusal({"--", "echo ran"}, 127, "separate words");
  expect_refusal({"--", "/etc/passwd"}, 126, "Permission denied");
  expect_refusal(Words{"-o", "/no/such/folder/x.json"} + echo, 1, "/no/such/folder");
  expect_refusal(Words{"--sample", "lots"} + echo, 2, "'lots'");
  expect_refusal(Words{"--malloc", "jemaloc"} + echo, 2, "no malloc is called 'jemaloc'");
  expect_refusal(Words{"--malloc", fixture("libfirst.so")} + echo, 125, "still go to glibc");
  expect_refusal(Words{"--malloc", "/etc/passwd"} + echo, 125, "does not serve malloc");
}

TEST_F(Run, WorksFromAFolderWithASpaceInItsName) {
  run_program({"sh", "-c", R"(cd "$0" && mkdir 'my tools' && cp -r bin lib 'my tools')", path("")});
  const Outcome outcome = run_program({path("my tools/bin/cowherd"), "run", "--", "true"});
  EXPECT_THAT(outcome.err, HasSubstr("malloc: glibc"));
}

TEST_F(Run, DoesNotWaitForChildrenThatItsShellLeftIt) {
  const Outcome outcome =
      run_program({"bash", "-c", R"(exec "$0" run -- echo hello > >(cat >/dev/null))", cowherd()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_FALSE(outcome.timed_out);
}

TEST_F(Run, ACaptureIsPrivateAndHoldsNeitherHeapNorEnvironment) {
  const std::string program = script("secret.rb", R"(
    rows = Array.new(100_000) { 'heap' + 'secret' * 10 }
    Process.wait(fork { rows.each(&:upcase!).clear; GC.start }))");
  const Profiled run =
      profile({"ruby", program}, {}, Words{"env", "TOKEN=envsecret"} + unprivileged());
  EXPECT_GT(run.capture.copied_bytes, 4 * kMiB);
  const std::string text = read_file(path("capture.json"), kLargestCapture);
  for (const char* secret : {"heapsecret", "HEAPSECRET", "envsecret"}) {
    EXPECT_EQ(text.find(secret), std::string::npos);
  }
  struct stat file {};
  stat(path("capture.json").c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0600);
}

TEST_F(Run, AProcessOutsideTheFamilyIsNotLetIn) {
  // The program publishes our address, and waits until an outsider has run with it.
  const Outcome outcome = run_program({"sh", "-c", R"sh(
    cd "$1" && mkfifo address done
    "$0" run -o capture.json -- sh -c 'echo $COWHERD_PROFILER >address; read x <done' &
    COWHERD_PROFILER=$(cat address) LD_PRELOAD=$1/lib/cowherd/libcowherd-preload.so \
      grep -c memfd:cowherd /proc/self/maps
    echo >done; wait)sh",
                                       cowherd(), path("")});
  EXPECT_EQ(outcome.out, "0\n");
  EXPECT_EQ(read_capture(path("capture.json")).processes.size(), 1);
  EXPECT_EQ(profile({"grep", "-c", "memfd:cowherd", "/proc/self/maps"}).out, "2\n");
}

TEST_F(Run, SignalsReachTheProgramOnce) {
  EXPECT_EQ(profile({fixture("lives"), "count-signals"}).out, "1\n1\n");
}

TEST_F(Run, ThousandsOfChildrenLeaveABoundedCapture) {
  const Profiled run = profile({fixture("lives"), "many-workers", "2000"});
  uint64_t workers = 0;
  for (const Process& worker : run.with_role(Role::kWorker)) workers += worker.count;
  EXPECT_EQ(workers, 2000);
  EXPECT_LT(run.capture.processes.size(), 510);
}

/// A command on a terminal of its own.
class Terminal {
 public:
  explicit Terminal(Words words) : pid_(forkpty(&line_, nullptr, nullptr, nullptr)) {
    if (pid_ != 0) return;
    std::vector<char*> list;
    list.reserve(words.size() + 1);
    for (std::string& word : words) list.push_back(word.data());
    list.push_back(nullptr);
    for (const int number : {SIGINT, SIGTSTP, SIGTTIN, SIGTTOU}) std::signal(number, SIG_DFL);
    _exit(execvp(list[0], list.data()));
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    close(line_);
    waitpid(pid_, nullptr, 0);
  }

  void type(std::string_view keys) const { ASSERT_GT(write(line_, keys.data(), keys.size()), 0); }

  ::testing::AssertionResult shows(std::string_view text) {
    pollfd source{line_, POLLIN, 0};
    while (screen_.find(text) == std::string::npos) {
      char piece[4096];
      const ssize_t bytes = poll(&source, 1, 60'000) > 0 ? read(line_, piece, sizeof piece) : 0;
      if (bytes <= 0) return ::testing::AssertionFailure() << "the screen has: " << screen_;
      screen_.append(piece, bytes);
    }
    screen_.erase(0, screen_.find(text) + text.size());
    return ::testing::AssertionSuccess();
  }

 private:
  int line_ = -1;
  pid_t pid_;
  std::string screen_;
};

TEST_F(Run, ATerminalProgramCanBeTypedAtSuspendedAndInterrupted) {
  Terminal terminal({"env", "PS1=prompt> ", "HISTFILE=", "bash", "--norc", "-i"});
  terminal.type(cowherd() + " run -- sed 's/^/got:/'\none\n");
  ASSERT_TRUE(terminal.shows("got:one"));
  terminal.type("\x1a");
  ASSERT_TRUE(terminal.shows("Stopped"));
  ASSERT_TRUE(terminal.shows("prompt> "));
  terminal.type("fg\ntwo\n");
  ASSERT_TRUE(terminal.shows("got:two"));
  terminal.type("\x03");
  ASSERT_TRUE(terminal.shows("SIGINT"));
  ASSERT_TRUE(terminal.shows("prompt> "));
  terminal.type("echo status $?\n");
  EXPECT_TRUE(terminal.shows("status 130"));
}

TEST_F(Run, ControlCEndsTheWaitForADaemonAndLeavesItRunning) {
  Terminal terminal({cowherd(), "run", "-o", path("capture.json"), "--", fixture("sharing"),
                     "daemonize", "100000"});
  ASSERT_TRUE(terminal.shows("Ctrl-C reports now"));
  terminal.type("\x03");
  EXPECT_TRUE(terminal.shows("Fresh"));
  const Process daemon = read_capture(path("capture.json")).processes.at(1);
  EXPECT_EQ(daemon.ended, "running");
  EXPECT_EQ(kill(daemon.pid, SIGKILL), 0);
}

TEST_F(Run, SlowSymbolsShowProgress) {
  // Opening the program's debug file lasts until somebody opens its other end.
  const std::string program = compile_plain({"-s"});
  run_program({"objcopy", "--add-gnu-debuglink=" + script("plain.debug", "-"), program});
  ASSERT_EQ(unlink(path("plain.debug").c_str()) + mkfifo(path("plain.debug").c_str(), 0600), 0);
  Terminal terminal({cowherd(), "run", "--", program, "briefly"});
  EXPECT_TRUE(terminal.shows("reading the symbols of plain"));
  const os::Descriptor other_end(open(path("plain.debug").c_str(), O_RDWR));
  unlink(path("plain.debug").c_str());
  EXPECT_TRUE(terminal.shows("plain+0x"));
}

TEST_F(Run, NoServerIsAskedForSymbols) {
  const std::string setting = "DEBUGINFOD_URLS=file://" + path("server");
  const Profiled run = profile(
      {"sh", "-c", "echo DEBUGINFOD_URLS=$DEBUGINFOD_URLS; $0 briefly", fixture("stripped")}, {},
      {"env", setting, "DEBUGINFOD_CACHE_PATH=" + path("downloads")});
  EXPECT_EQ(run.out, setting + "\n");
  EXPECT_NE(access(path("downloads").c_str(), F_OK), 0);
}

TEST_F(Run, DoctorSaysWhatWorksAndWhatTurnsWritersOn) {
  const Outcome outcome =
      run_program(unprivileged() + Words{fixture("refuse_perf"), cowherd(), "doctor"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("ok    profiling"));
  EXPECT_THAT(outcome.out, HasSubstr("huge pages"));
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("note  writers .*allows"));
}

using RealProgram = Run;

TEST_F(RealProgram, RubyWorkersAgreeWithTheKernel) {
  run_program({"cp", COWHERD_SOURCE_DIR "/benchmarks/workloads/ruby_prefork.rb", path("")});
  const Profiled run = profile(
      {"env", "SCALE=0.3", "REQUESTS=1500", "END_WITH=kill", "ruby", path("ruby_prefork.rb")});
  const double kernel = std::stod(run.out.substr(run.out.rfind("private_kib=") + 12)) * kKiB;
  uint64_t ours = 0;
  for (const Process& worker : run.with_role(Role::kWorker)) {
    EXPECT_EQ(worker.ended, "SIGKILL");
    ours += worker.copied_bytes + worker.fresh_bytes;
  }
  // The kernel's figure includes the profiler's own pages, about 1 MiB for each worker.
  EXPECT_NEAR(ours, kernel - 4 * kMiB, kernel * 0.03);
  EXPECT_GT(run.capture.causes.known(), run.capture.copied_bytes * 0.9);
}

TEST_F(RealProgram, APythonAtAFixedAddressIsNotTakenToHaveItsOwnMalloc) {
  EXPECT_EQ(profile({"/usr/bin/python3", "-c", "pass"}).capture.malloc, "glibc");
}

TEST_F(RealProgram, NginxServesFromWorkersThatChangeUser) {
  script("nginx.conf", R"(worker_processes 2; pid nginx.pid; events {}
    http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
           uwsgi_temp_path t; scgi_temp_path t;
           server { listen unix:)" +
                           path("socket") + "; return 200 served; } }");
  const Profiled run = profile({"sh", "-ec", R"(PATH=$PATH:/usr/sbin
    nginx -p "$PWD" -c nginx.conf -e error.log
    curl -sS --noproxy '*' --unix-socket socket http://localhost/
    until [ -s nginx.pid ] && [ $(pgrep -cfP $(cat nginx.pid) 'worker process') = 2 ]; do sleep .1; done
    kill -QUIT $(cat nginx.pid))"},
                               {}, {});
  EXPECT_EQ(run.out, "served");
  int workers = 0;
  for (const Process& process : run.capture.processes) {
    if (!process.command.starts_with("nginx: worker process")) continue;
    ++workers;
    EXPECT_EQ(process.ended, "exit 0");
    EXPECT_GT(process.copied_bytes, 0);
  }
  EXPECT_EQ(workers, 2);
}

TEST_F(RealProgram, PostgresAnswersQueries) {
  const Profiled run =
      profile({"sh", "-ec", R"(PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH
    initdb --no-sync --locale=C -A trust data >/dev/null
    pg_ctl -sw -D data -l log -o "-F -h '' -k $PWD" start
    psql -Ath "$PWD" postgres -c 'select sum(n) from generate_series(1, 100000) n' || :
    pg_ctl -sw -D data stop)"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "5000050000\n");
  EXPECT_GE(run.with_role(Role::kWorker).size(), 5);
}

TEST_F(RealProgram, AParallelMakeBuildsEverything) {
  script(
      "Makefile",
      "all: $(addsuffix .o,1 2 3 4 5 6 7 8)\n\t@cat $^ | grep -ao 'part[0-9]' | sort -u | wc -l\n"
      "%.o:\n\t@echo 'int part$*;' | cc -xc -c -o $@ -\n");
  const Profiled run = profile({"make", "-sj4"});
  EXPECT_EQ(run.out, "8\n");
  EXPECT_THAT(run.err, Not(HasSubstr("only the kernel's totals")));
  uint64_t compilers = 0;
  for (const Process& process : run.capture.processes) {
    compilers += process.command.find("cc1") != std::string::npos ? process.count : 0;
  }
  EXPECT_EQ(compilers, 8);
}

TEST_F(RealProgram, AThreadedForkingRubyNeverHangs) {
  run_program({"cp", COWHERD_SOURCE_DIR "/tests/fixtures/threads_and_forks.rb", path("")});
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(profile({"ruby", path("threads_and_forks.rb")}).out, "ok\n");
  }
}

}  // namespace
}  // namespace cowherd::testing
