#include "tools/render/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/support/text.h"

namespace cowherd {
namespace {

constexpr uint64_t kMiB = 1 << 20;

bool has_forked(const Capture& capture) {
  return std::any_of(capture.processes.begin(), capture.processes.end(),
                     [](const Process& process) { return process.role == Role::kWorker; });
}

/// The forked processes that do the work: not a script's subshells, not children on their way to
/// exec, and not a daemonized master.
std::vector<const Process*> real_workers(const Capture& capture) {
  const auto size = [](const Process& process) {
    const bool works = process.role == Role::kWorker && process.ended != "exec";
    return works ? process.shared_bytes + private_bytes(process) : 0;
  };
  uint64_t largest = 0;
  for (const Process& process : capture.processes) largest = std::max(largest, size(process));
  std::vector<const Process*> workers(capture.processes.size());
  for (size_t i = 0; i < workers.size(); ++i) {
    const Process& process = capture.processes[i];
    if (size(process) <= largest / 4) continue;
    workers[i] = &process;
    if (process.parent) workers[*process.parent] = nullptr;
  }
  std::erase(workers, nullptr);
  return workers;
}

/// Those that were alive when the most were.
std::vector<const Process*> most_alive_together(std::vector<const Process*> workers) {
  std::vector<std::pair<uint64_t, bool>> changes;
  for (const Process* worker : workers) {
    changes.emplace_back(worker->start_ms, true);
    changes.emplace_back(std::max(worker->end_ms, worker->start_ms + 1), false);
  }
  std::sort(changes.begin(), changes.end());
  std::pair<int, uint64_t> busiest;
  int alive = 0;
  for (const auto& [time, starts] : changes) {
    alive += starts ? 1 : -1;
    busiest = std::max(busiest, {alive, time});
  }
  std::erase_if(workers, [time = busiest.second](const Process* worker) {
    return worker->start_ms > time || std::max(worker->end_ms, worker->start_ms + 1) <= time;
  });
  return workers;
}

/// Whether the last quarter of its life added a twentieth to its private memory.
bool is_growing(const Process* worker) {
  const std::vector<Moment>& timeline = worker->timeline;
  if (timeline.size() < 2) return false;
  // A process that has touched no page since its last moment gains no new one.
  const uint64_t seen = std::max(timeline.back().time_ms, worker->end_ms - worker->age_ms);
  const uint64_t late = seen - (seen - worker->start_ms) / 4;
  uint64_t earlier = 0;
  for (const Moment& moment : timeline) {
    if (moment.time_ms <= late) earlier = std::max(earlier, private_bytes(moment));
  }
  return private_bytes(timeline.back()) > earlier + std::max(earlier / 20, kMiB);
}

}  // namespace

std::string describe_run(const Capture& capture) {
  std::string facts = format_duration(static_cast<double>(capture.duration_ms) / 1000);
  if (capture.running) facts += " so far, still running";
  if (!capture.runtime.empty()) facts += ", " + capture.runtime;
  if (!capture.malloc.empty()) facts += fmt::format(", malloc: {}", base_name(capture.malloc));
  return fmt::format("{}  ({})", shell_line(capture.command), facts);
}

std::string verdict(const Capture& capture) {
  uint64_t processes = 0;
  for (const Process& process : capture.processes) processes += process.count;
  if (capture.peak_pss_bytes == 0 && !capture.running) {
    return plural(processes, "process") + " ended too soon for any pages to be counted.";
  }
  const std::string cost = fmt::format("{} took {} at the peak.", plural(processes, "process"),
                                       format_bytes(capture.peak_pss_bytes));
  if (misses_copies(capture)) return cost + " Copied pages could not be told from fresh ones.";
  if (capture.copied_bytes == 0) {
    return cost + (has_forked(capture) ? " No page was copied after fork."
                                       : " No worker was forked, so no sharing was lost.");
  }
  return fmt::format("{} {}{} of that ({}) is lost sharing: pages copied after fork.", cost,
                     loses_sharing(capture) ? "" : "Only ", format_bytes(capture.copied_bytes),
                     format_share(capture.copied_bytes, capture.peak_pss_bytes));
}

bool misses_copies(const Capture& capture) {
  if (!capture.malloc.empty() || loses_sharing(capture)) return false;
  const std::vector<Process>& all = capture.processes;
  const auto largest = std::max_element(all.begin(), all.end(), [](const auto& a, const auto& b) {
    return private_bytes(a) < private_bytes(b);
  });
  return std::any_of(all.begin(), all.end(), [&](const Process& process) {
    return process.role == Role::kWorker &&
           (&process == &*largest || (process.parent && &all[*process.parent] == &*largest));
  });
}

bool loses_sharing(const Capture& capture) {
  return capture.copied_bytes >= std::max(8 * kMiB, capture.peak_pss_bytes / 20);
}

std::vector<CauseShare> cause_shares(const Capture& capture) {
  const Causes& causes = capture.causes;
  std::vector<CauseShare> shares{
      {Cause::kWritten, causes[Cause::kWritten], "written", "an inherited object was changed"},
      {Cause::kHoleReuse, causes[Cause::kHoleReuse], "hole reuse",
       "new objects filled gaps among inherited ones"},
      {Cause::kAllocator, causes[Cause::kAllocator], "allocator",
       "malloc updated its own free lists and headers"},
      {Cause::kTouched, causes[Cause::kTouched], "touched",
       "written and put back: reference counts, locks"},
      {Cause::kUnknown, capture.copied_bytes - std::min(capture.copied_bytes, causes.known()),
       "unknown", "the pages could not be compared"}};
  std::erase_if(shares, [](const CauseShare& share) { return share.bytes == 0; });
  std::stable_sort(shares.begin(), shares.end(),
                   [](const CauseShare& a, const CauseShare& b) { return a.bytes > b.bytes; });
  return shares;
}

std::string describe_sides(const Capture& capture) {
  const uint64_t parent = capture.parent_wrote_bytes;
  const uint64_t children = capture.children_wrote_bytes;
  if (parent + children == 0) return "";
  return fmt::format("{} of the copies came from writes by the {}.",
                     format_share(std::max(parent, children), parent + children),
                     parent > children ? "parent" : "children");
}

std::optional<Capacity> capacity_of(const Capture& capture) {
  const std::vector<const Process*> workers = most_alive_together(real_workers(capture));
  uint64_t all_private = 0;
  uint64_t most_shared = 0;
  for (const Process* worker : workers) {
    all_private += private_bytes(*worker);
    most_shared = std::max(most_shared, worker->shared_bytes);
  }
  if (workers.empty() || all_private < workers.size()) return std::nullopt;
  // One child that holds still while its parent writes is a snapshot, and more are not wanted.
  if (workers.size() == 1 && capture.parent_wrote_bytes > capture.children_wrote_bytes)
    return std::nullopt;
  Capacity capacity;
  capacity.worker_bytes = all_private / workers.size();
  // Workers may peak at different times, which would leave too little of the family's peak.
  capacity.base_bytes =
      std::max(capture.peak_pss_bytes - std::min(capture.peak_pss_bytes, all_private), most_shared);
  const uint64_t limit = capture.memory_limit_bytes;
  capacity.workers_that_fit =
      (limit - std::min(limit, capacity.base_bytes)) / capacity.worker_bytes;
  capacity.still_growing = std::any_of(workers.begin(), workers.end(), is_growing);
  return capacity;
}

std::string describe_capacity(const Capture& capture) {
  const std::optional<Capacity> capacity = capacity_of(capture);
  if (!capacity) return "";
  std::string text =
      fmt::format("Each worker adds {} to a base of {}", format_bytes(capacity->worker_bytes),
                  format_bytes(capacity->base_bytes));
  if (capture.memory_limit_bytes != 0) {
    text += fmt::format(", so {} holds {}", format_bytes(capture.memory_limit_bytes),
                        plural(capacity->workers_that_fit, "worker"));
  }
  return text + (capacity->still_growing ? ". They were still growing, so expect fewer." : ".");
}

std::string process_name(const Capture& capture, const Process& process) {
  const bool same = process.parent && capture.processes[*process.parent].command == process.command;
  return (process.count > 1 ? format_count(process.count) + " × " : "") +
         (same && process.role == Role::kWorker ? "worker" : process.command);
}

std::string describe_end(const Process& process) {
  if (process.age_ms < 100) return process.ended;
  return fmt::format("{} (seen {} before)", process.ended,
                     format_duration(static_cast<double>(process.age_ms) / 1000));
}

std::vector<TreeEntry> process_tree(const Capture& capture) {
  std::vector<std::vector<ProcessIndex>> children(capture.processes.size());
  std::vector<TreeEntry> pending;
  for (auto i = static_cast<ProcessIndex>(children.size()); i-- > 0;) {
    if (const auto parent = capture.processes[i].parent) {
      children[*parent].push_back(i);
    } else {
      pending.push_back({i, 0});
    }
  }
  std::vector<TreeEntry> tree;
  while (!pending.empty()) {
    const TreeEntry entry = tree.emplace_back(pending.back());
    pending.pop_back();
    for (const ProcessIndex child : children[entry.process]) {
      pending.push_back({child, entry.depth + 1});
    }
  }
  return tree;
}

}  // namespace cowherd
