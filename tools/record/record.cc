// The loop that runs while the program does.

#include "tools/record/record.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <future>

#include "tools/analyse/sites.h"
#include "tools/record/family.h"
#include "tools/record/launch.h"
#include "tools/support/text.h"

namespace cowherd::recording {
namespace {

constexpr int kPatrolIntervalMs = 50;
constexpr uint64_t kFirstCheckpointMs = 300;
constexpr uint64_t kLongestCheckpointIntervalMs = 30'000;

bool has_children() {
  siginfo_t child;
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/// A shell that calls exec leaves us its children, such as the `tee` of `> >(tee log)`.
std::set<pid_t> present_children() {
  std::set<pid_t> children;
  if (!has_children()) return children;
  for (const kernel::Relative& relative : kernel::read_family(getpid())) {
    if (relative.depth == 1) children.insert(relative.status.pid);
  }
  return children;
}

std::set<pid_t> with(std::set<pid_t> pids, pid_t one_more) {
  pids.insert(one_more);
  return pids;
}

class Session {
 public:
  explicit Session(const RecordOptions& options)
      : options_(options),
        run_{.settings = {options.sample_bytes, !options.totals_only, !options.no_adapters}},
        switchboard_(run_.settings),
        launch_(options, switchboard_.address(), signals_),
        faults_(options.totals_only ? FaultSampler()
                                    : FaultSampler(launch_.pid(), analyse::kFaultPeriod)) {
    run_.started = std::chrono::steady_clock::now();
    launch_.proceed();
    family_.emplace(run_, switchboard_, faults_, launch_.pid(),
                    with(strangers_, signals_.witness()), shell_line(options.command));
  }

  Recording run() {
    for (uint64_t patrol_due_ms = kPatrolIntervalMs; wait();) {
      family_->serve();
      if (run_.now_ms() < patrol_due_ms) continue;
      family_->patrol();
      enforce_timeout();
      explain_wait();
      checkpoint_if_due();
      patrol_due_ms = run_.now_ms() + kPatrolIntervalMs;
    }
    family_->finish();
    result_.capture = name_patiently(draft());
    return std::move(result_);
  }

 private:
  /// False when the run is over.
  bool wait() {
    const auto [greetings, bell] = switchboard_.descriptors();
    pollfd sources[] = {{signals_.descriptor(), POLLIN},
                        {greetings, POLLIN},
                        {bell, POLLIN},
                        {faults_.descriptor(), POLLIN}};
    poll(sources, std::size(sources), kPatrolIntervalMs);
    if (sources[0].revents == 0 && !root_ended_ms_) return true;
    while (const std::optional<SignalRelay::Received> signal = signals_.next()) {
      if (signal->number == SIGINT && root_ended_ms_) return !(result_.interrupted = true);
      relay(*signal);
    }
    reap();
    return !root_ended_ms_ ||
           (has_children() && (strangers_.empty() || !family_->living().empty()));
  }

  void relay(const SignalRelay::Received& signal) {
    const int number = signal.number;
    if (number == SIGINT || number == SIGTERM) result_.interrupted = true;
    const bool ends = number == SIGINT || number == SIGTERM || number == SIGQUIT;
    if (ends && signal.by_whole_group) family_->before_signal(-getpgrp());
    asked_to_stop_ = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
    if (number == SIGTSTP && root_ended_ms_) {
      raise(SIGSTOP);
      return;
    }
    // Once the program has ended, its daemons stand for it, but the terminal is not theirs.
    std::vector<pid_t> targets{launch_.pid()};
    if (root_ended_ms_) {
      targets.clear();
      if (signal.sender == 0) return;
      for (const kernel::ProcessStatus& process : family_->living()) {
        if (process.parent_pid == getpid()) targets.push_back(process.pid);
      }
    }
    for (const pid_t target : targets) {
      const bool has_it = signal.by_whole_group && getpgid(target) == getpgrp();
      if (has_it || target == signal.sender) continue;
      if (ends) family_->before_signal(target);
      kill(target, number);
    }
  }

  void reap() {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      const bool is_root = child == launch_.pid() && !root_ended_ms_;
      if (WIFSTOPPED(status)) {
        // The shell is watching us, and not the program.
        if (is_root && std::exchange(asked_to_stop_, false)) raise(SIGSTOP);
        continue;
      }
      run_.reaped.emplace_back(child, status);
      if (is_root) {
        result_.wait_status = status;
        root_ended_ms_ = run_.now_ms();
      }
    }
  }

  void enforce_timeout() {
    const std::optional<double>& limit = options_.timeout_seconds;
    if (!limit || static_cast<double>(run_.now_ms()) < *limit * 1000) return;
    result_.timed_out = true;
    family_->before_signal(-1);
    for (const kernel::ProcessStatus& process : family_->living()) kill(process.pid, SIGKILL);
  }

  void explain_wait() {
    if (!options_.progress || !root_ended_ms_ || run_.now_ms() - *root_ended_ms_ < 300) return;
    if (std::exchange(has_explained_wait_, true)) return;
    const std::vector<kernel::ProcessStatus> rest = family_->living();
    if (rest.empty()) return;
    options_.progress(fmt::format(
        "{} has ended; waiting for {} that it left running ({}, pid {}); Ctrl-C reports now",
        base_name(options_.command[0]), plural(rest.size(), "process"), rest[0].name, rest[0].pid));
  }

  /// Names and files take long enough to keep the program waiting, so a thread sees to them. Even
  /// with no file to write, the names that it finds shorten the wait for the report.
  void checkpoint_if_due() {
    const uint64_t now = run_.now_ms();
    if (options_.totals_only || now < checkpoint_due_ms_) return;
    if (checkpoint_.valid() &&
        checkpoint_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      return;
    }
    checkpoint_ = std::async(std::launch::async, [this, latest = draft()]() mutable {
      const Capture capture = symbolizer_.finish(std::move(latest));
      if (options_.checkpoint) options_.checkpoint(capture);
    });
    const uint64_t cost = run_.now_ms() - now;
    checkpoint_due_ms_ =
        now + std::max(std::min(5 * now, kLongestCheckpointIntervalMs), 100 * cost);
  }

  /// One large library can take many seconds, so this thread stays free to say so.
  Capture name_patiently(symbols::Draft last) {
    std::future<Capture> named = std::async(std::launch::async, [&] {
      if (checkpoint_.valid()) checkpoint_.wait();
      return symbolizer_.finish(std::move(last));
    });
    while (named.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
      while (const std::optional<SignalRelay::Received> signal = signals_.next()) {
        if (signal->number != SIGINT && signal->number != SIGTERM) continue;
        result_.interrupted = true;
        symbolizer_.give_up();
      }
      if (options_.progress) options_.progress(symbolizer_.progress() + "; Ctrl-C skips the rest");
    }
    return named.get();
  }

  [[nodiscard]] symbols::Draft draft() const {
    symbols::Draft draft = family_->draft();
    Capture& capture = draft.capture;
    capture.version = COWHERD_VERSION;
    capture.command = options_.command;
    capture.options = options_.typed_options;
    capture.sample_bytes = options_.sample_bytes;
    capture.page_bytes = analyse::kPageBytes;
    capture.memory_limit_bytes = kernel::memory_limit(getpid());
    if (capture.copied_bytes != 0 && !faults_.refusal().empty()) {
      capture.notes.push_back("writers are unknown: " + faults_.refusal());
    }
    if (capture.copied_bytes != 0 && faults_.lost_share() > 0.05) {
      capture.notes.push_back(fmt::format("{:.0f}% of the sampled page faults were lost in bursts",
                                          100 * faults_.lost_share()));
    }
    if (run_.stacks.has_cut_stacks()) {
      capture.notes.emplace_back(
          "there were so many distinct stacks that later ones are cut short");
    }
    return draft;
  }

  const RecordOptions& options_;
  const std::set<pid_t> strangers_ = present_children();
  SignalRelay signals_;
  Run run_;
  Switchboard switchboard_;
  Launch launch_;
  FaultSampler faults_;
  std::optional<Family> family_;
  Recording result_;

  std::optional<uint64_t> root_ended_ms_;
  bool asked_to_stop_ = false;
  bool has_explained_wait_ = false;

  symbols::Symbolizer symbolizer_;
  uint64_t checkpoint_due_ms_ = kFirstCheckpointMs;
  std::future<void> checkpoint_;  ///< Last, so that it ends before anything that it uses.
};

}  // namespace
}  // namespace cowherd::recording

cowherd::Recording cowherd::record(const RecordOptions& options) {
  return recording::Session(options).run();
}
