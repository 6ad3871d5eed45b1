// What a capture means, in sentences that the text report and the page share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/capture/capture.h"

namespace cowherd {

/// The command, how long it ran, and on what.
[[nodiscard]] std::string describe_run(const Capture& capture);

/// What the family cost, and how much of that is lost sharing.
[[nodiscard]] std::string verdict(const Capture& capture);

/// Whether the largest process forked beyond the shim's reach, so that its copies passed for fresh.
[[nodiscard]] bool misses_copies(const Capture& capture);

/// Whether enough was copied to be worth a change to the program.
[[nodiscard]] bool loses_sharing(const Capture& capture);

struct CauseShare {
  Cause cause;
  uint64_t bytes;
  std::string_view name;
  std::string_view meaning;
};

/// The causes that occurred, from the largest. They add up to the copied bytes.
[[nodiscard]] std::vector<CauseShare> cause_shares(const Capture& capture);

/// Which side of the fork wrote; empty when that is unknown.
[[nodiscard]] std::string describe_sides(const Capture& capture);

struct Capacity {
  uint64_t base_bytes = 0;    ///< What the family costs with no worker.
  uint64_t worker_bytes = 0;  ///< What each worker adds.
  uint64_t workers_that_fit = 0;
  bool still_growing = false;
};

/// Nothing for a family with no workers.
[[nodiscard]] std::optional<Capacity> capacity_of(const Capture& capture);
[[nodiscard]] std::string describe_capacity(const Capture& capture);

/// Its command, or `worker` when that is its parent's.
[[nodiscard]] std::string process_name(const Capture& capture, const Process& process);

/// How it ended, and how old its figures are if it was not measured then.
[[nodiscard]] std::string describe_end(const Process& process);

struct TreeEntry {
  ProcessIndex process;
  size_t depth;
};

/// Every process, each followed by its descendants.
[[nodiscard]] std::vector<TreeEntry> process_tree(const Capture& capture);

inline uint64_t private_bytes(const auto& process_or_moment) {
  return process_or_moment.copied_bytes + process_or_moment.fresh_bytes;
}

}  // namespace cowherd
