// Follows every process that descends from the program: births, forks, execs and ends.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "tools/kernel/processes.h"
#include "tools/record/survey.h"
#include "tools/record/switchboard.h"

namespace cowherd::recording {

class Family {
 public:
  /// `strangers` are our children that are not the program's. The program has just called exec.
  Family(Run& run, Switchboard& switchboard, FaultSampler& faults, pid_t root,
         std::set<pid_t> strangers, std::string command);

  /// Reads all rings, and serves every process that is waiting for us.
  void serve();
  /// The work that nobody asks for: noticing deaths, finding silent processes, surveying.
  void patrol();
  /// A signal that usually ends a process is on its way. `target` is as kill() takes it.
  void before_signal(pid_t target);
  /// Files every process that has gone, and measures the rest a last time.
  void finish();

  /// From the kernel, so it includes those that never greeted us.
  [[nodiscard]] std::vector<kernel::ProcessStatus> living() const;
  [[nodiscard]] symbols::Draft draft() const;

 private:
  struct Entry {
    std::unique_ptr<Observer> observer;
    uint64_t birth_order = 0;
    uint64_t since_ms = 0;  ///< When its present program began, as far as we know.
    std::optional<uint64_t> gone_ms;
    std::optional<int> wait_status;
    bool expects_exec = false;
  };
  using Entries = std::map<pid_t, Entry>;

  /// A fork whose child has not greeted us yet.
  struct Unborn {
    analyse::Member member;
    std::shared_ptr<analyse::ProcessLog> parent;
    uint64_t since_ms;
  };

  [[nodiscard]] std::vector<Observer*> observers() const;
  [[nodiscard]] bool is_descendant(pid_t pid) const;
  void catch_up();
  void greet(const Caller& caller);
  void handle(Entry& entry, const preload::Record& request);
  void file_reaped();
  void check_lives();
  void discover();

  Entry& admit(pid_t pid, Role role, std::shared_ptr<analyse::ProcessLog> parent);
  void after_exec(Entry& entry);
  Entries::iterator bury(Entries::iterator entry);
  void note_if_unseen(const Entry& entry);

  Run& run_;
  Switchboard& switchboard_;
  FaultSampler& faults_;
  std::set<pid_t> strangers_;
  Survey survey_;
  analyse::History history_;
  Entries entries_;
  std::map<uint64_t, Unborn> unborn_;
  uint64_t births_ = 0;
  analyse::ForkId forks_ = 0;
  uint64_t discovery_due_ms_ = 100;
};

}  // namespace cowherd::recording
