// What to try next, drawn from the measured causes.
#pragma once

#include <string>
#include <vector>

#include "tools/capture/capture.h"

namespace cowherd {

struct Advice {
  uint64_t saving_bytes = 0;  ///< The most that it could save.
  std::string action;
  std::string check;  ///< A shell command that measures what it does save.
};

/// At most three, from the largest saving; none when little was lost. `capture_path` is where the
/// capture is kept, if it is.
[[nodiscard]] std::vector<Advice> advise(const Capture& capture, const std::string& capture_path);

}  // namespace cowherd
