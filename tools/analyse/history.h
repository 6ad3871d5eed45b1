// Every process of a run, living or ended, in bounded memory.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "tools/analyse/heap_profile.h"

namespace cowherd::analyse {

struct ProcessLog {
  Process process;
  std::shared_ptr<ProcessLog> parent;
  std::shared_ptr<ProcessLog> folded_into;
  std::string malloc;
  std::string runtime;

  // Of the programs that it has finished running.
  HeapTally heap;
  HeapSites heap_sites;
  /// Of the program that it runs now, if any.
  const HeapProfile* live_heap = nullptr;

  uint64_t measured_ms = 0;
  uint64_t timeline_step_ms = 0;
  uint64_t events_seen = 0;
  uint64_t event_stride = 1;

  [[nodiscard]] uint64_t private_bytes() const {
    return process.copied_bytes + process.fresh_bytes;
  }
  [[nodiscard]] std::string program() const;
  /// Keeps the old one in place of none, and cuts a very long one.
  void set_command(std::string command);
  /// A long timeline or list of events is thinned evenly.
  void add(const Moment& moment);
  void add(const Event& event);
  /// The program has ended. After exec, its live blocks are no leak.
  void close_heap(bool by_exec);
};

class History {
 public:
  std::shared_ptr<ProcessLog> begin(Process process, std::shared_ptr<ProcessLog> parent);
  /// Short helpers of a kind are folded into one record. So is anything, once there are too many.
  void end(const std::shared_ptr<ProcessLog>& log);

  /// Fills in the processes, their heap sites, and the malloc and runtime of the largest.
  void describe(uint64_t now_ms, StackTable::Exporter& stacks, Capture& capture) const;

 private:
  std::list<std::shared_ptr<ProcessLog>> logs_;  ///< In order of birth.
  std::map<std::string, std::shared_ptr<ProcessLog>> folds_;
  size_t ended_ = 0;
  size_t sites_of_ended_ = 0;
  HeapSites pooled_sites_;  ///< Of ended processes, once they have too many to keep apart.
};

}  // namespace cowherd::analyse
