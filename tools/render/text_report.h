// The reports for a terminal.
#pragma once

#include <string>

#include "tools/capture/capture.h"
#include "tools/render/metric.h"
#include "tools/support/terminal.h"

namespace cowherd {

/// One screen: the cost, the processes, the sites, the causes and what to do. Advice names
/// `capture_path`, where the capture is kept, if it is.
[[nodiscard]] std::string text_report(const Capture& capture, Terminal terminal,
                                      const std::string& capture_path = "");

/// One metric in depth: every process, the `top` sites, and their stacks.
[[nodiscard]] std::string metric_report(const Capture& capture, Metric metric, size_t top,
                                        Terminal terminal);

}  // namespace cowherd
