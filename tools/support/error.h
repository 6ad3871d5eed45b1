// A failure that ends the command. main() prints it as one line, after `cowherd: `.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace cowherd {

/// `run` passes on the status of its program instead of the first four.
enum class ExitStatus : int {
  kSuccess = 0,
  kFailure = 1,
  kUsage = 2,
  kOverBudget = 3,
  kCannotProfile = 125,
  kCannotExecute = 126,
  kNotFound = 127,
  kInterrupted = 130,
};

/// Its message says what happened and what to do.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : Error(ExitStatus::kFailure, format, std::forward<Arguments>(arguments)...) {}

  template <class... Arguments>
  Error(ExitStatus status, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)),
        status_(status) {}

  [[nodiscard]] ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

}  // namespace cowherd
