// Samples the page faults of a process and of all its descendants, with perf_event_open.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tools/record/shared_memory.h"
#include "tools/symbols/stack_walker.h"

namespace cowherd::recording {

/// A fault on a page that was present: a write that may have copied it.
struct Fault {
  pid_t pid = 0;
  uint64_t address = 0;
  symbols::StackCopy stack;
};

class FaultSampler {
 public:
  FaultSampler() = default;
  FaultSampler(pid_t process, uint64_t period);

  /// No fault is a copy until a fork, so sampling can wait for one. This reaches every descendant
  /// but a thread or process that is being made just now, and may be repeated.
  void start();

  /// Why the kernel refused, and what would change its mind. Empty if it agreed.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }
  /// Becomes readable when a ring is half full.
  [[nodiscard]] int descriptor() const { return ready_.get(); }

  void drain(const std::function<void(const Fault&)>& visit);
  [[nodiscard]] double lost_share() const { return lost_ / (lost_ + seen_ + 1); }

 private:
  struct CpuRing {
    os::Descriptor event;
    SharedMemory<perf_event_mmap_page> header;
  };

  bool map_rings(size_t data_bytes);

  std::vector<CpuRing> rings_;
  os::Descriptor ready_;
  std::string refusal_;
  double seen_ = 0;
  double lost_ = 0;
};

}  // namespace cowherd::recording
