#include "tools/compare/runner.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <set>

#include "allocator/os/descriptor.h"
#include "tools/record/record.h"
#include "tools/render/findings.h"
#include "tools/support/error.h"
#include "tools/support/file.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace cowherd::compare {
namespace {

volatile std::sig_atomic_t interrupted_between_runs = 0;

void prepare_cells(Comparison& comparison) {
  for (size_t i = 0; i < comparison.axes.size(); ++i) {
    const Axis& axis = comparison.axes[i];
    const bool is_variable = axis.name != "malloc" && axis.name != "gc";
    for (const std::string& value : std::set(axis.values.begin(), axis.values.end())) {
      if (value.empty()) continue;
      std::vector<std::string> libraries;
      if (axis.name == "malloc") libraries = find_malloc(value);
      if (axis.name == "gc") libraries = find_gc(value, comparison.command.at(0));
      for (Cell& cell : comparison.cells) {
        if (cell.values[i] != value) continue;
        cell.preloads.insert(cell.preloads.end(), libraries.begin(), libraries.end());
        if (is_variable) cell.environment.push_back(axis.name + '=' + value);
      }
    }
  }
}

/// Where the collector of each process leaves its figures.
class StatsFile {
 public:
  StatsFile() {
    const char* folder = std::getenv("TMPDIR");
    path_ = fmt::format("{}/cowherd-stats-XXXXXX", folder && *folder == '/' ? folder : "/tmp");
    if (!os::Descriptor(mkstemp(path_.data()))) {
      throw Error("cannot create {}: {}", path_, std::strerror(errno));
    }
  }
  StatsFile(const StatsFile&) = delete;
  ~StatsFile() { unlink(path_.c_str()); }

  [[nodiscard]] std::string setting() const { return "COWHERD_GC_STATS_FILE=" + path_; }
  [[nodiscard]] std::optional<CollectorStats> read() const {
    return parse_collector_stats(try_read_file(path_).value_or(""));
  }

 private:
  std::string path_;
};

/// One line that is rewritten on a terminal, and a line for each run elsewhere.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  ~Progress() {
    if (on_terminal_) std::fputs("\r\x1b[K", stderr);
  }

  void show(size_t done, size_t all, const std::string& what) const {
    std::string line = fmt::format("[{}/{}] {}", done + 1, all, printable(what));
    if (!on_terminal_) return fmt::print(stderr, "{}\n", line);
    if (done != 0) {
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
      line += fmt::format(", about {} left", format_duration(spent.count() / done * (all - done)));
    }
    fmt::print(stderr, "\r{}\x1b[K", shorten(line, Terminal::of(STDERR_FILENO).width - 1));
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::string failure_of(const Recording& recording) {
  const int status = recording.wait_status;
  if (recording.timed_out) return "timed out";
  if (WIFSIGNALED(status)) return fmt::format("failed: {}", strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("failed: exit {}", WEXITSTATUS(status));
}

/// A run may succeed and yet not measure what was asked.
void add_warnings(Comparison& comparison, const Cell& cell, const Capture& capture) {
  if (!cell.preloads.empty() && capture.malloc.empty()) {
    comparison.warnings.emplace("The largest process loaded no preloaded library.");
  } else if (!cell.preloads.empty() && capture.malloc == "built in") {
    comparison.warnings.emplace("The largest process kept the malloc that is built into it.");
  }
  if (misses_copies(capture)) comparison.warnings.emplace("Copied pages could not be counted.");
  for (const Process& process : capture.processes) {
    for (const char* crash : {"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT"}) {
      if (process.ended != crash) continue;
      comparison.warnings.insert(
          fmt::format("With {}, a child died of {}.", describe(comparison, cell), crash));
    }
  }
}

/// False when it was interrupted, and so measured nothing.
bool run_once(Comparison& comparison, Cell& cell, RecordOptions options) {
  const StatsFile stats;
  options.preloads = cell.preloads;
  options.environment = cell.environment;
  options.environment.push_back(stats.setting());
  const Recording recording = record(options);
  if (recording.interrupted) return false;
  cell.failure = failure_of(recording);
  if (cell.failure.empty()) {
    const Capture& capture = recording.capture;
    cell.trials.push_back({static_cast<double>(capture.duration_ms) / 1000, capture.peak_pss_bytes,
                           capture.final_pss_bytes, capture.copied_bytes, stats.read()});
    add_warnings(comparison, cell, capture);
  }
  return true;
}

}  // namespace

void run_grid(Comparison& comparison, const RunPlan& plan) {
  prepare_cells(comparison);
  const os::Descriptor log(open(plan.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log) throw Error("cannot write {}: {}", plan.log, std::strerror(errno));
  const RecordOptions options{.command = comparison.command,
                              .totals_only = true,
                              .output = log.get(),
                              .timeout_seconds = plan.timeout_seconds};
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) { interrupted_between_runs = 1; });
  }
  const Progress progress;
  const size_t cells = comparison.cells.size();
  for (size_t done = 0; done < plan.rounds * cells && !comparison.interrupted; ++done) {
    // Each round starts one cell later, so that no cell always has a cold start.
    Cell& cell = comparison.cells[(done + done / cells) % cells];
    if (!cell.failure.empty()) continue;
    const std::string settings = describe(comparison, cell);
    progress.show(done, plan.rounds * cells, settings);
    dprintf(log.get(), "== %s ==\n", printable(settings).c_str());
    comparison.interrupted = interrupted_between_runs != 0 || !run_once(comparison, cell, options);
  }
}

}  // namespace cowherd::compare
