// What changed between two captures, leaving out what sampling or a second run would change anyway.
#pragma once

#include <string>
#include <vector>

#include "tools/capture/capture.h"
#include "tools/render/metric.h"
#include "tools/support/terminal.h"

namespace cowherd {

struct Change {
  std::string title;
  Estimate before;
  Estimate after;
};

/// Sites are matched by file name and function, and by line where their lines have not moved, so
/// that neither addresses, folders nor edits part them. From the largest change.
[[nodiscard]] std::vector<Change> changed_sites(const Capture& before, const Capture& after,
                                                Metric metric);

[[nodiscard]] std::string diff_report(const Capture& before, const Capture& after, Metric metric,
                                      size_t top, Terminal terminal);

}  // namespace cowherd
