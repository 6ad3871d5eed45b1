#include "tests/run/profiled.h"

#include <sys/stat.h>
#include <unistd.h>

#include "tools/capture/capture_file.h"

namespace cowherd::testing {

Words operator+(Words first, const Words& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

bool Profiled::has_function(const Stack& stack, std::string_view function) const {
  return std::ranges::any_of(
      stack, [&](uint32_t frame) { return capture.frames[frame].function == function; });
}

Site Profiled::site(std::string_view function) const {
  Site sum;
  for (const Site& site : capture.sites) {
    if (!has_function(site.stack, function)) continue;
    sum.stack = site.stack;
    sum.copied_bytes += site.copied_bytes;
    sum.written_bytes = sum.written_bytes.value_or(0) + site.written_bytes.value_or(0);
    sum.changed_bytes += site.changed_bytes;
    sum.heap.allocations += site.heap.allocations;
    sum.heap.allocated_bytes += site.heap.allocated_bytes;
    sum.heap.peak_bytes += site.heap.peak_bytes;
    sum.heap.leaked_bytes += site.heap.leaked_bytes;
  }
  return sum;
}

uint64_t Profiled::copied_in(SiteKind kind) const {
  uint64_t bytes = 0;
  for (const Site& site : capture.sites) bytes += site.kind == kind ? site.copied_bytes.value : 0;
  return bytes;
}

std::vector<Process> Profiled::with_role(Role role) const {
  std::vector<Process> found = capture.processes;
  std::erase_if(found, [&](const Process& process) { return process.role != role; });
  return found;
}

ProfilerTest::ProfilerTest() : folder_("/tmp/cowherd-test-XXXXXX") {
  umask(022);
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  chmod(folder_.c_str(), 0777);
  install("bin/cowherd");
  install("lib/cowherd/libcowherd-preload.so");
}

ProfilerTest::~ProfilerTest() { run_program({"rm", "-rf", folder_}); }

std::string ProfilerTest::install(const std::string& name) {
  const Outcome copy = run_program({"install", "-D", COWHERD_BUILD_DIR "/" + name, path(name)});
  EXPECT_EQ(copy.status, 0) << copy.err;
  return path(name);
}

std::string ProfilerTest::compile_plain(const Words& flags) {
  const std::string source = COWHERD_SOURCE_DIR "/tests/fixtures/plain.c";
  const Outcome compiler = run_program(Words{"gcc", "-g", "-o", path("plain"), source} + flags);
  EXPECT_EQ(compiler.status, 0) << compiler.err;
  return path("plain");
}

Words ProfilerTest::unprivileged() {
  if (geteuid() != 0) return {};
  return {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
}

Profiled ProfilerTest::profile(const Words& command, const Words& options, const Words& wrapper) {
  const std::string file = path("capture.json");
  unlink(file.c_str());
  Profiled run{run_program(Words{"env", "-C", folder_} + wrapper +
                           Words{cowherd(), "run", "-o", file} + options + Words{"--"} + command)};
  EXPECT_FALSE(run.timed_out);
  EXPECT_NO_THROW(run.capture = read_capture(file)) << run.err;
  // Shown only for a test that fails.
  std::fputs(run.err.c_str(), stdout);
  return run;
}

}  // namespace cowherd::testing
