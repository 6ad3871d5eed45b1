// Runs the cells of a comparison under the measuring of `cowherd run`.
#pragma once

#include <optional>
#include <string>

#include "tools/compare/comparison.h"

namespace cowherd::compare {

struct RunPlan {
  uint64_t rounds = 5;
  std::optional<double> timeout_seconds;
  std::string log = "/dev/null";  ///< Where the command's own output goes.
};

/// Each round runs every cell once, so that a drift in the machine's speed falls on all alike.
/// Shows progress on stderr. An interrupt ends it early and keeps the finished runs. A setting or
/// a command that cannot work is an Error before anything is measured.
void run_grid(Comparison& comparison, const RunPlan& plan);

}  // namespace cowherd::compare
