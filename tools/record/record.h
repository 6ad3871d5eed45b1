// Runs a command under the profiler. This is all that the commands see of tools/record.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/capture/capture.h"

namespace cowherd {

inline constexpr uint64_t kDefaultSampleBytes = 16 * 1024;

struct RecordOptions {
  std::vector<std::string> command;
  /// Passed on to the capture, as its `options`.
  std::vector<std::string> typed_options;
  /// NAME=VALUE settings for the program, added to ours.
  std::vector<std::string> environment;
  /// Libraries to load into the program, such as the result of find_malloc().
  std::vector<std::string> preloads;
  /// The mean distance between samples; 0 records every allocation.
  uint64_t sample_bytes = kDefaultSampleBytes;
  /// Count pages and nothing else: no sites, causes, writers, heap profile or symbols.
  bool totals_only = false;
  /// Leave interpreters and collectors alone, so that their sites are native stacks.
  bool no_adapters = false;
  /// Where the program's stdout and stderr go; its stdin is then empty. By default all are ours.
  std::optional<int> output;
  /// After this long the whole family is killed.
  std::optional<double> timeout_seconds;
  /// Given a capture from time to time while the program runs, on another thread.
  std::function<void(const Capture&)> checkpoint;
  /// Given a line for the user whenever there is a wait to explain.
  std::function<void(const std::string&)> progress;
};

struct Recording {
  Capture capture;
  int wait_status = 0;  ///< Of the command, as waitpid() gives it.
  bool timed_out = false;
  bool interrupted = false;  ///< SIGINT or SIGTERM came meanwhile. The program got it too.
};

/// Returns when the last process of the family has ended. Meanwhile it takes over this process's
/// signals and children. Throws Error when the command cannot be started.
[[nodiscard]] Recording record(const RecordOptions& options);

/// The libraries to preload for `system`, a name such as `jemalloc`, or a path. Throws Error unless
/// they really serve malloc, which it finds out by running a program on them.
[[nodiscard]] std::vector<std::string> find_malloc(const std::string& choice);

/// The libraries to preload for a libgc of `system` or `cowherd`. Throws Error if the command
/// imports a function that cowherd's lacks, and says so on stderr if it does not link libgc.
[[nodiscard]] std::vector<std::string> find_gc(const std::string& choice,
                                               const std::string& command);

/// The path of one of our own libraries, from its path below lib/. Throws Error if it is missing.
[[nodiscard]] std::string own_library(const std::string& name);

}  // namespace cowherd
