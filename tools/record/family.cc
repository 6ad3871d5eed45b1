#include "tools/record/family.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>

#include "allocator/os/memory.h"

namespace cowherd::recording {
namespace {

using analyse::ProcessLog;
using preload::Kind;

/// How long a parent has to report the status of a child that has gone.
constexpr uint64_t kStatusWaitMs = 500;
/// By then a fork has failed, or its child cannot reach us.
constexpr uint64_t kBirthWaitMs = 10'000;

constexpr char kWhyUnseen[] =
    "is static or setuid, has an empty environment or a network namespace of its own, or was not "
    "started by libc";

std::string ending(std::optional<int> status) {
  if (!status) return "unknown";
  if (WIFEXITED(*status)) return fmt::format("exit {}", WEXITSTATUS(*status));
  const char* name = sigabbrev_np(WTERMSIG(*status));
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", WTERMSIG(*status));
}

}  // namespace

Family::Family(Run& run, Switchboard& switchboard, FaultSampler& faults, pid_t root,
               std::set<pid_t> strangers, std::string command)
    : run_(run),
      switchboard_(switchboard),
      faults_(faults),
      strangers_(std::move(strangers)),
      survey_(run, [this] { catch_up(); }) {
  admit(root, Role::kRoot, nullptr).observer->log()->set_command(std::move(command));
}

std::vector<Observer*> Family::observers() const {
  std::map<uint64_t, Observer*> by_age;
  for (const auto& [pid, entry] : entries_) {
    // A silent newcomer may be a vfork child, which would show its parent's memory again.
    const bool is_settled = entry.observer->was_attached() || run_.now_ms() - entry.since_ms >= 50;
    if (is_settled && !entry.observer->is_closed())
      by_age[entry.birth_order] = entry.observer.get();
  }
  std::vector<Observer*> list;
  list.reserve(by_age.size());
  for (const auto& [order, observer] : by_age) list.push_back(observer);
  return list;
}

bool Family::is_descendant(pid_t pid) const {
  // An ancestor may end while we climb, and then its children have a new parent.
  for (int attempt = 0; attempt < 3; ++attempt) {
    for (auto status = kernel::read_status(pid); status && !strangers_.contains(status->pid);
         status = kernel::read_status(status->parent_pid)) {
      if (status->parent_pid == getpid()) return true;
    }
  }
  return false;
}

std::vector<kernel::ProcessStatus> Family::living() const {
  std::vector<kernel::ProcessStatus> found;
  bool is_strange = true;
  for (kernel::Relative& relative : kernel::read_family(getpid())) {
    if (relative.depth == 1) is_strange = strangers_.contains(relative.status.pid);
    if (!is_strange) found.push_back(std::move(relative.status));
  }
  return found;
}

Family::Entry& Family::admit(pid_t pid, Role role, std::shared_ptr<ProcessLog> parent) {
  const pid_t parent_pid =
      parent ? parent->process.pid
             : kernel::read_status(pid).value_or(kernel::ProcessStatus{}).parent_pid;
  if (const auto found = entries_.find(parent_pid); !parent && found != entries_.end()) {
    parent = found->second.observer->log();
  }
  const uint64_t now = run_.now_ms();
  auto log = history_.begin(
      {.pid = pid, .parent_pid = parent_pid, .role = role, .ended = "running", .start_ms = now},
      std::move(parent));
  log->set_command(kernel::read_command(pid));
  return entries_[pid] = {std::make_unique<Observer>(run_, pid, std::move(log)), ++births_, now};
}

void Family::after_exec(Entry& entry) {
  const bool was_attached = entry.observer->was_attached();
  entry.observer->close(true);
  const std::shared_ptr<ProcessLog> log = entry.observer->log();
  Process& process = log->process;
  const Role role = process.role == Role::kRoot ? Role::kRoot : Role::kHelper;
  const uint64_t now = run_.now_ms();
  // Most programs that call exec have done nothing else, and are not worth a record of their own.
  if (was_attached && log->private_bytes() >= 4 * kMiB) {
    process.ended = "exec";
    process.end_ms = now;
    const std::shared_ptr<ProcessLog> parent = log->parent;
    history_.end(log);
    admit(process.pid, role, parent);
    return;
  }
  if (was_attached) log->add(Event{now, EventKind::kExec});
  process.role = role;
  process.shared_bytes = process.copied_bytes = process.fresh_bytes = 0;
  process.peak_resident_bytes = 0;
  process.inherited_bytes = {};
  process.timeline.clear();
  log->malloc.clear();
  log->runtime.clear();
  log->set_command(kernel::read_command(process.pid));
  entry = {std::make_unique<Observer>(run_, process.pid, log), ++births_, now};
}

void Family::note_if_unseen(const Entry& entry) {
  const std::string program = entry.observer->log()->program();
  if (!entry.observer->was_attached()) {
    run_.note(fmt::format(
        "{} has only the kernel's totals, with no sites and its copies counted as fresh: it {}",
        program, kWhyUnseen));
  } else if (entry.expects_exec) {
    run_.note(fmt::format("{} ran a program that ended before it was measured: it {}", program,
                          kWhyUnseen));
  }
}

Family::Entries::iterator Family::bury(Entries::iterator place) {
  Entry& entry = place->second;
  const std::shared_ptr<ProcessLog> log = entry.observer->log();
  const bool exited = entry.wait_status && WIFEXITED(*entry.wait_status);
  if (exited || entry.observer->was_read()) note_if_unseen(entry);
  entry.observer->close(false);
  log->process.ended = ending(entry.wait_status);
  if (log->process.end_ms == 0) log->process.end_ms = entry.gone_ms.value_or(run_.now_ms());
  history_.end(log);
  return entries_.erase(place);
}

void Family::greet(const Caller& caller) {
  if (caller.greeting.version != preload::kProtocolVersion || !is_descendant(caller.pid)) {
    return switchboard_.refuse(caller);
  }
  catch_up();
  file_reaped();
  auto known = entries_.find(caller.pid);
  if (known != entries_.end() && !known->second.observer->reader().counters()) {
    bury(known);  // An earlier holder of the pid.
    known = entries_.end();
  }
  auto fork = unborn_.extract(caller.greeting.fork_token);
  if (known == entries_.end()) {
    admit(caller.pid, Role::kHelper, fork ? fork.mapped().parent : nullptr);
  } else {
    after_exec(known->second);
  }
  Observer& observer = *entries_.at(caller.pid).observer;
  if (fork) {
    survey_.note_birth(fork.mapped().since_ms);
    const ProcessLog& parent = *fork.mapped().parent;
    ProcessLog& log = *observer.log();
    log.process.role = Role::kWorker;
    log.malloc = parent.malloc;
    log.runtime = parent.runtime;
  }
  if (SharedMemory<preload::Ring> ring = switchboard_.welcome(caller)) {
    observer.attach(fork ? std::move(fork.mapped().member)
                         : analyse::Member({run_.settings.sample_bytes}, run_.sizes),
                    std::move(ring));
  } else {
    run_.note(fmt::format("could not share memory with some processes: {}; check `ulimit -f -n`",
                          std::strerror(errno)));
  }
}

void Family::handle(Entry& entry, const preload::Record& request) {
  Observer& observer = *entry.observer;
  if (request.kind == Kind::kFork) {
    check_lives();
    if (!observer.has_relatives()) faults_.start();
    const std::vector<Observer*> family = observers();
    analyse::Member child({run_.settings.sample_bytes}, run_.sizes);
    if (survey_.one(family, observer) && observer.member() != nullptr) {
      child = observer.member()->fork(++forks_);
    }
    unborn_.insert_or_assign(request.address,
                             Unborn{std::move(child), observer.log(), run_.now_ms()});
    observer.log()->add(Event{run_.now_ms(), EventKind::kFork});
  } else if (request.kind == Kind::kExit) {
    survey_.before_loss(observers(), observer);
    observer.log()->process.end_ms = observer.log()->measured_ms;
    entry.wait_status = static_cast<int>(request.size);
    entry.expects_exec = false;
  } else if (request.kind == Kind::kExec) {
    survey_.before_loss(observers(), observer);
    entry.expects_exec = true;
  } else if (request.kind == Kind::kSignal) {
    const auto target = static_cast<pid_t>(request.address);
    before_signal(target != 0 ? target : -getpgid(observer.log()->process.pid));
  } else if (request.kind == Kind::kShutdown) {
    survey_.before_loss(observers(), observer);
    observer.expect_shutdown();
  } else {
    survey_.if_cheap(observers());
  }
}

void Family::catch_up() {
  faults_.drain([this](const Fault& fault) {
    if (const auto found = entries_.find(fault.pid); found != entries_.end()) {
      found->second.observer->note_fault(fault);
    }
  });
  for (auto& [pid, entry] : entries_) entry.observer->drain();
}

void Family::serve() {
  switchboard_.silence_bell();
  catch_up();
  for (auto& [pid, entry] : entries_) {
    // One request each: another from the same process rings the bell again.
    if (const std::optional<preload::Record> request = entry.observer->drain()) {
      handle(entry, *request);
      entry.observer->release();
    }
  }
  file_reaped();
  for (int count = 0; count < 64; ++count) {
    const std::optional<Caller> caller = switchboard_.next_caller();
    if (!caller) break;
    greet(*caller);
  }
}

void Family::file_reaped() {
  while (!run_.reaped.empty()) {
    const auto [pid, status] = run_.reaped.back();
    run_.reaped.pop_back();
    const auto found = entries_.find(pid);
    if (found == entries_.end() || found->second.observer->reader().runs_same_program()) continue;
    found->second.wait_status = status;
    bury(found);
  }
}

void Family::check_lives() {
  for (auto& [pid, entry] : entries_) {
    if (entry.observer->is_closed() || entry.observer->reader().runs_same_program()) continue;
    entry.gone_ms = run_.now_ms();
    entry.observer->close(entry.expects_exec);
  }
}

void Family::discover() {
  const uint64_t started = run_.now_ms();
  for (const kernel::ProcessStatus& status : living()) {
    // A zombie has no command line, and has been buried if it was ever known.
    if (entries_.contains(status.pid) || kernel::read_command(status.pid).empty()) continue;
    admit(status.pid, status.forked_without_exec ? Role::kWorker : Role::kHelper, nullptr);
  }
  discovery_due_ms_ = started + std::max<uint64_t>(200, 200 * (run_.now_ms() - started));
}

void Family::patrol() {
  check_lives();
  const uint64_t now = run_.now_ms();
  for (auto place = entries_.begin(); place != entries_.end();) {
    Entry& entry = place->second;
    const auto counters = entry.gone_ms ? entry.observer->reader().counters() : std::nullopt;
    if (counters && counters->has_memory) {
      after_exec(entry);
    } else if (entry.gone_ms && !counters && now - *entry.gone_ms >= kStatusWaitMs) {
      place = bury(place);
      continue;
    } else if (!entry.gone_ms && !entry.observer->was_attached() && now - entry.since_ms > 2000) {
      note_if_unseen(entry);
    }
    ++place;
  }
  std::erase_if(unborn_,
                [&](const auto& fork) { return now - fork.second.since_ms > kBirthWaitMs; });
  if (now >= discovery_due_ms_) discover();
  survey_.if_due(observers());
}

void Family::before_signal(pid_t target) {
  const std::vector<Observer*> family = observers();
  for (Observer* observer : family) {
    const pid_t pid = observer->log()->process.pid;
    if (target != pid && target != -1 && (target > 0 || target != -getpgid(pid))) continue;
    survey_.before_loss(family, *observer);
    observer->expect_shutdown();
  }
}

void Family::finish() {
  catch_up();
  file_reaped();
  check_lives();
  for (auto place = entries_.begin(); place != entries_.end();) {
    place = place->second.gone_ms ? bury(place) : std::next(place);
  }
  if (!entries_.empty()) survey_.everyone(observers());
}

symbols::Draft Family::draft() const {
  symbols::Draft draft;
  Capture& capture = draft.capture;
  analyse::StackTable::Exporter stacks(run_.stacks, draft);
  capture.running = !entries_.empty();
  capture.duration_ms = run_.now_ms();
  history_.describe(capture.duration_ms, stacks, capture);
  survey_.describe(stacks, capture);
  capture.sizes = run_.sizes.buckets();
  capture.notes.assign(run_.notes.begin(), run_.notes.end());
  return draft;
}

}  // namespace cowherd::recording
