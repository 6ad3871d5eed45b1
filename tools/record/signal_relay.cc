#include "tools/record/signal_relay.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>

#include "tools/support/error.h"

namespace cowherd::recording {
namespace {

sigset_t taken_signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCONT, SIGTSTP, SIGTTIN,
        SIGTTOU, SIGWINCH, SIGPWR, SIGCHLD, SIGPIPE, SIGXFSZ}) {
    sigaddset(&set, number);
  }
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&set, number);
  return set;
}

[[noreturn]] void bear_witness(int line) {
  // `pkill cowherd` must not look like a signal to the group.
  prctl(PR_SET_NAME, "signal-witness");
  dup2(line, 0);
  closefrom(1);
  for (int number = 0; read(0, &number, sizeof number) == sizeof number;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    // A sender that goes through the processes one by one needs a moment.
    const timespec patience{0, 10'000'000};
    const bool seen = sigtimedwait(&wanted, nullptr, &patience) == number;
    if (write(0, &seen, sizeof seen) != sizeof seen) break;
  }
  _exit(0);
}

}  // namespace

SignalRelay::SignalRelay() {
  const sigset_t taken = taken_signals();
  signals_ = os::Descriptor(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  int ends[2];
  if (!signals_ || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    throw Error(ExitStatus::kCannotProfile, "cannot watch for signals: {}", std::strerror(errno));
  }
  line_to_witness_ = os::Descriptor(ends[0]);
  const os::Descriptor far_end(ends[1]);
  const timeval limit{1, 0};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  sigprocmask(SIG_BLOCK, &taken, &original_mask_);
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &original_child_action_);
  // A child with no exit signal is hidden from waitpid(), which can then tell when the family ends.
  witness_ = static_cast<pid_t>(syscall(SYS_clone, 0L, nullptr, nullptr, nullptr, nullptr));
  if (witness_ == 0) bear_witness(ends[1]);
}

SignalRelay::~SignalRelay() {
  if (witness_ > 0) {
    kill(witness_, SIGKILL);
    waitpid(witness_, nullptr, __WCLONE);
  }
  for (signalfd_siginfo late; read(signals_.get(), &late, sizeof late) > 0;) continue;
  restore();
}

void SignalRelay::restore() const {
  sigaction(SIGCHLD, &original_child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

std::optional<SignalRelay::Received> SignalRelay::next() {
  for (signalfd_siginfo signal; read(signals_.get(), &signal, sizeof signal) > 0;) {
    const auto number = static_cast<int>(signal.ssi_signo);
    if (number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ) continue;
    bool seen = false;
    if (write(line_to_witness_.get(), &number, sizeof number) < 0 ||
        read(line_to_witness_.get(), &seen, sizeof seen) <= 0) {
      line_to_witness_ = {};
      seen = signal.ssi_code == SI_KERNEL;
    }
    return Received{number, static_cast<pid_t>(signal.ssi_pid), seen};
  }
  return std::nullopt;
}

}  // namespace cowherd::recording
