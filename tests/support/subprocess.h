// Runs a program, or a function in a forked child, under a time limit.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace cowherd::testing {

struct Outcome {
  int status = 0;  ///< The exit status, or 128 plus the signal, as a shell gives it.
  bool timed_out = false;
  std::string out;
  std::string err;
};

inline constexpr std::chrono::seconds kDefaultLimit{120};

/// The child leads a process group of its own, which is killed at the limit.
Outcome run_in_child(const std::function<int()>& body, std::chrono::seconds limit = kDefaultLimit);

/// Looks `command[0]` up in PATH. `environment` holds NAME=VALUE settings added to ours.
Outcome run_program(const std::vector<std::string>& command,
                    const std::vector<std::string>& environment = {},
                    std::chrono::seconds limit = kDefaultLimit);

}  // namespace cowherd::testing
