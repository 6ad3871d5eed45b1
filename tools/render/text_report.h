// The report for a terminal.
#pragma once

#include <string>

#include "tools/capture/capture.h"
#include "tools/support/terminal.h"

namespace cowherd {

[[nodiscard]] std::string text_report(const Capture& capture, Terminal terminal);

}  // namespace cowherd
