// Makes sure that a signal meant for the program reaches it exactly once.
//
// We share its process group, so that the terminal and the shell treat both as one job. A signal
// to the group has reached it already, and a signal to us alone has not; the kernel does not say
// which this was. So a witness, an idle process in the group, is asked whether it got one too.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>

#include "allocator/os/descriptor.h"

namespace cowherd::recording {

class SignalRelay {
 public:
  struct Received {
    int number;
    pid_t sender;
    bool by_whole_group;
  };

  /// Blocks the signals, so it comes before any thread is started.
  SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// Readable when there is a signal, or a child has changed state.
  [[nodiscard]] int descriptor() const { return signals_.get(); }
  [[nodiscard]] pid_t witness() const { return witness_; }
  [[nodiscard]] std::optional<Received> next();

  /// For the program, before its exec: what we ourselves were started with.
  void restore() const;

 private:
  sigset_t original_mask_{};
  struct sigaction original_child_action_ {};
  os::Descriptor signals_;
  os::Descriptor line_to_witness_;
  pid_t witness_ = -1;
};

}  // namespace cowherd::recording
