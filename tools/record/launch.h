// Starts the program in two steps, so that it can be watched from its first instruction.
#pragma once

#include <sys/resource.h>

#include <optional>
#include <string>

#include "tools/record/record.h"
#include "tools/record/signal_relay.h"

namespace cowherd::recording {

/// While it exists, orphans of the family become our children, we may open many files, and we ask
/// no server for symbols. The program has the limits and the environment that it would have had.
class Launch {
 public:
  /// Forks a child that waits. `address` is the switchboard's.
  Launch(const RecordOptions& options, const std::string& address, const SignalRelay& signals);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Lets the child call exec, and throws Error if that fails.
  void proceed();

 private:
  std::string program_;
  pid_t pid_ = -1;
  os::Descriptor line_;
  rlimit original_file_limit_{};
  std::optional<std::string> symbol_servers_;
};

}  // namespace cowherd::recording
