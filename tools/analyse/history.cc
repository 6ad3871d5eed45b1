#include "tools/analyse/history.h"

#include <fmt/format.h>

#include "allocator/os/memory.h"
#include "tools/analyse/snapshot.h"
#include "tools/support/text.h"

namespace cowherd::analyse {
namespace {

constexpr size_t kLongestList = 200;
constexpr size_t kMostEnded = 500;
constexpr size_t kMostHeapSites = 50'000;

template <class Item>
void drop_every_other(std::vector<Item>& items) {
  size_t index = 0;
  std::erase_if(items, [&](const Item&) { return index++ % 2 == 1; });
}

bool is_short_helper(const ProcessLog& log) {
  const Process& process = log.process;
  return process.role == Role::kHelper && process.end_ms - process.start_ms < 1000 &&
         log.private_bytes() < 16 * kMiB;
}

std::string_view program_of(std::string_view command) {
  return base_name(command.substr(0, command.find(' ')));
}

void add_sites(HeapSites& sum, const HeapSites& more) {
  for (const auto& [site, tally] : more) sum[site] += tally;
}

/// The fold keeps the sizes of its largest, and the sum of the allocations.
void fold(ProcessLog& into, const ProcessLog& log) {
  Process& sum = into.process;
  ++sum.count;
  sum.end_ms = log.process.end_ms;
  sum.peak_resident_bytes = std::max(sum.peak_resident_bytes, log.process.peak_resident_bytes);
  if (log.private_bytes() > into.private_bytes()) {
    sum.shared_bytes = log.process.shared_bytes;
    sum.copied_bytes = log.process.copied_bytes;
    sum.fresh_bytes = log.process.fresh_bytes;
  }
  if (sum.command != log.process.command) {
    const bool same_program = program_of(sum.command) == program_of(log.process.command);
    sum.command = same_program ? std::string(program_of(sum.command)) : "(various)";
  }
  if (sum.ended != log.process.ended) sum.ended = "unknown";
  into.measured_ms = sum.end_ms;
  into.heap += log.heap;
}

struct HeapRow {
  std::optional<ProcessIndex> process;
  SiteKey site;
  HeapTally tally;
};

/// Keeps the rows that matter most by any measure, and adds the rest up for each process.
void limit_rows(std::vector<HeapRow>& rows) {
  if (rows.size() <= kMostHeapSites) return;
  HeapTally all;
  for (const HeapRow& row : rows) all += row.tally;
  const auto importance = [&](const HeapRow& row) {
    double share = 0;
    for (const auto measure : {&HeapTally::allocations, &HeapTally::allocated_bytes,
                               &HeapTally::peak_bytes, &HeapTally::live_bytes}) {
      share = std::max(share, (row.tally.*measure).value / ((all.*measure).value + 1));
    }
    return share;
  };
  const auto cut = rows.begin() + kMostHeapSites;
  std::ranges::nth_element(rows, cut, std::greater(), importance);
  std::map<std::optional<ProcessIndex>, HeapTally> rest;
  for (auto row = cut; row != rows.end(); ++row) rest[row->process] += row->tally;
  rows.erase(cut, rows.end());
  for (const auto& [process, tally] : rest) {
    rows.push_back({process, {kEmptyStack, preload::Level::kMalloc}, tally});
  }
}

}  // namespace

std::string ProcessLog::program() const { return std::string(program_of(process.command)); }

void ProcessLog::set_command(std::string command) {
  constexpr size_t kLongestCommand = 1000;
  if (command.size() > kLongestCommand) command.replace(kLongestCommand, command.size(), "...");
  if (!command.empty()) process.command = std::move(command);
}

void ProcessLog::add(const Moment& moment) {
  measured_ms = moment.time_ms;
  if (moment.copied_bytes + moment.fresh_bytes >= private_bytes()) {
    process.shared_bytes = moment.shared_bytes;
    process.copied_bytes = moment.copied_bytes;
    process.fresh_bytes = moment.fresh_bytes;
  }
  // The last moment is always the latest, and stays only if it is a step after the one before.
  std::vector<Moment>& timeline = process.timeline;
  if (timeline.size() > 1 &&
      timeline.back().time_ms - timeline.end()[-2].time_ms <= timeline_step_ms) {
    timeline.pop_back();
  }
  if (timeline.size() >= kLongestList) {
    drop_every_other(timeline);
    timeline_step_ms = (moment.time_ms - process.start_ms) / timeline.size();
  }
  timeline.push_back(moment);
}

void ProcessLog::add(const Event& event) {
  if (events_seen++ % event_stride != 0) return;
  if (process.events.size() >= kLongestList) {
    drop_every_other(process.events);
    event_stride *= 2;
  }
  process.events.push_back(event);
}

void ProcessLog::close_heap(bool by_exec) {
  if (live_heap != nullptr) {
    heap += live_heap->total();
    std::exchange(live_heap, nullptr)->add_to(heap_sites);
  }
  if (!by_exec) return;
  heap.live_bytes = {};
  for (auto& [site, tally] : heap_sites) tally.live_bytes = {};
}

std::shared_ptr<ProcessLog> History::begin(Process process, std::shared_ptr<ProcessLog> parent) {
  logs_.push_back(std::make_shared<ProcessLog>());
  logs_.back()->measured_ms = process.start_ms;
  logs_.back()->process = std::move(process);
  logs_.back()->parent = std::move(parent);
  return logs_.back();
}

void History::end(const std::shared_ptr<ProcessLog>& log) {
  const Process& process = log->process;
  std::shared_ptr<ProcessLog> target = log;
  if (process.role != Role::kRoot && ended_ >= kMostEnded) {
    target =
        folds_.try_emplace(process.role == Role::kWorker ? "worker" : "helper", log).first->second;
  } else if (is_short_helper(*log)) {
    const std::string kind = fmt::format("{} {}", process.ended, program_of(process.command));
    target = folds_.try_emplace(kind, log).first->second;
  }
  const HeapSites sites = std::exchange(log->heap_sites, {});
  HeapSites& kept = sites_of_ended_ < kMostHeapSites ? target->heap_sites : pooled_sites_;
  sites_of_ended_ -= kept.size();
  add_sites(kept, sites);
  sites_of_ended_ += kept.size();
  if (target == log) {
    ++ended_;
    return;
  }
  fold(*target, *log);
  logs_.remove(log);
  log->folded_into = target;
  log->parent = nullptr;
}

void History::describe(uint64_t now_ms, StackTable::Exporter& stacks, Capture& capture) const {
  std::map<const ProcessLog*, ProcessIndex> indexes;
  std::vector<HeapRow> rows;
  const ProcessLog* largest = nullptr;
  for (const std::shared_ptr<ProcessLog>& log : logs_) {
    const auto index = static_cast<ProcessIndex>(capture.processes.size());
    Process& process = capture.processes.emplace_back(log->process);
    const ProcessLog* parent = log->parent.get();
    if (parent != nullptr && parent->folded_into) parent = parent->folded_into.get();
    if (const auto known = indexes.find(parent); known != indexes.end()) {
      process.parent = known->second;
    }
    indexes[log.get()] = index;
    if (process.ended == "running") process.end_ms = now_ms;
    process.age_ms = process.end_ms - std::min(process.end_ms, log->measured_ms);

    HeapTally heap = log->heap;
    HeapSites sites = log->heap_sites;
    if (log->live_heap != nullptr) {
      heap += log->live_heap->total();
      log->live_heap->add_to(sites);
    }
    process.heap = heap.use();
    for (const auto& [site, tally] : sites) rows.push_back({index, site, tally});
    if (!largest || log->private_bytes() > largest->private_bytes()) largest = log.get();
  }
  if (largest != nullptr) {
    capture.malloc = largest->malloc;
    capture.runtime = largest->runtime;
  }
  for (const auto& [site, tally] : pooled_sites_) rows.push_back({std::nullopt, site, tally});
  limit_rows(rows);
  for (const HeapRow& row : rows) {
    capture.sites.push_back({.kind = Owner::of(row.site).kind,
                             .stack = stacks.stack(row.site.stack),
                             .name = row.site.stack == kEmptyStack ? "other sites" : "",
                             .type = stacks.type(row.site.stack),
                             .process = row.process,
                             .heap = row.tally.use()});
  }
}

}  // namespace cowherd::analyse
