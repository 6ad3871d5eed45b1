#include "tools/render/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tools/render/findings.h"

namespace cowherd {
namespace {

using Kind = Column::Kind;

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string with_error(Metric metric, const Estimate& figure) {
  const std::string error = format_error(figure);
  return format_figure(metric, figure.value) + (error.empty() ? "" : " " + error);
}

/// Private memory over the whole run, blank while the process did not exist.
std::string sparkline(const Process& process, uint64_t duration_ms, uint64_t scale_bytes) {
  constexpr std::string_view kLevels[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr uint64_t kSteps = 16;
  if (process.timeline.empty()) return "";
  const uint64_t step_ms = duration_ms / kSteps + 1;
  std::string line;
  uint64_t latest = 0;
  auto moment = process.timeline.begin();
  for (uint64_t step = 0; step < kSteps && step * step_ms <= process.end_ms; ++step) {
    const uint64_t end_ms = (step + 1) * step_ms;
    uint64_t highest = latest;
    for (; moment != process.timeline.end() && moment->time_ms < end_ms; ++moment) {
      latest = private_bytes(*moment);
      highest = std::max(highest, latest);
    }
    const auto level = static_cast<size_t>(std::min(ratio(highest, scale_bytes) * 8, 7.0));
    line += end_ms <= process.start_ms ? " " : kLevels[level];
  }
  return line;
}

struct Selection {
  std::vector<TreeEntry> shown;  ///< In the order of the tree, indented among themselves.
  std::vector<const Process*> rest;
};

/// The `most` for which `size` of a TreeEntry is largest.
Selection largest_processes(const Capture& capture, size_t most, const auto& size) {
  const std::vector<TreeEntry> tree = process_tree(capture);
  std::vector<TreeEntry> by_size = tree;
  std::stable_sort(by_size.begin(), by_size.end(),
                   [&](const TreeEntry& a, const TreeEntry& b) { return size(a) > size(b); });
  std::vector<bool> chosen(tree.size());
  for (size_t i = 0; i < std::min(tree.size(), most); ++i) chosen[by_size[i].process] = true;
  Selection selection;
  std::vector<size_t> depth_below(tree.size());
  for (const TreeEntry& entry : tree) {
    const Process& process = capture.processes[entry.process];
    const size_t depth = process.parent ? depth_below[*process.parent] : 0;
    depth_below[entry.process] = depth + (chosen[entry.process] ? 1 : 0);
    if (chosen[entry.process]) {
      selection.shown.push_back({entry.process, depth});
    } else {
      selection.rest.push_back(&process);
    }
  }
  return selection;
}

}  // namespace

Table process_table(const Capture& capture, size_t most) {
  Table table{{{"PID"},
               {"Process", Kind::kName},
               {"Ended", Kind::kWord},
               {"Shared"},
               {"Copied"},
               {"Fresh"},
               {"Private in time", Kind::kWord, true}}};
  uint64_t scale = 0;
  for (const Process& process : capture.processes) scale = std::max(scale, private_bytes(process));
  const auto size = [&](const TreeEntry& entry) {
    const Process& process = capture.processes[entry.process];
    // Each generation counts half, so that a master does not lose its row to its workers.
    const uint64_t bytes = process.shared_bytes + private_bytes(process);
    return entry.process == 0 ? UINT64_MAX : bytes >> std::min<size_t>(entry.depth, 4);
  };
  const Selection selection =
      largest_processes(capture, capture.processes.size() <= most ? most : most - 1, size);
  for (const TreeEntry& entry : selection.shown) {
    const Process& process = capture.processes[entry.process];
    table.rows.push_back(
        {fmt::to_string(process.pid),
         std::string(std::min<size_t>(entry.depth, 8), ' ') + process_name(capture, process),
         describe_end(process), format_bytes(process.shared_bytes),
         format_bytes(process.copied_bytes), format_bytes(process.fresh_bytes),
         sparkline(process, capture.duration_ms, scale)});
  }
  Process rest{.count = 0};
  for (const Process* process : selection.rest) {
    rest.ended = rest.count == 0 || rest.ended == process->ended ? process->ended : "various";
    rest.count += process->count;
    rest.shared_bytes += process->shared_bytes * process->count;
    rest.copied_bytes += process->copied_bytes * process->count;
    rest.fresh_bytes += process->fresh_bytes * process->count;
  }
  if (rest.count != 0) {
    table.rows.push_back({"", format_count(rest.count) + " more, on average", rest.ended,
                          format_bytes(rest.shared_bytes / rest.count),
                          format_bytes(rest.copied_bytes / rest.count),
                          format_bytes(rest.fresh_bytes / rest.count)});
  }
  return table;
}

Table heap_table(const Capture& capture, size_t most) {
  Table table{{{"PID"},
               {"Resident"},
               {"Live at peak"},
               {"Live at exit"},
               {"Inherited", Kind::kFigure, true},
               {"Allocated"},
               {"Allocations", Kind::kFigure, true}}};
  const auto size = [&](const TreeEntry& entry) {
    return capture.processes[entry.process].heap.peak_bytes.value;
  };
  for (const TreeEntry& entry : largest_processes(capture, most, size).shown) {
    const Process& process = capture.processes[entry.process];
    const HeapUse& heap = process.heap;
    const Estimate& inherited = process.inherited_bytes;
    if (heap.allocations.value == 0 && inherited.value == 0) continue;
    table.rows.push_back({fmt::to_string(process.pid), format_bytes(process.peak_resident_bytes),
                          with_error(Metric::kPeak, heap.peak_bytes),
                          with_error(Metric::kLeaked, heap.leaked_bytes),
                          inherited.value == 0 ? "" : with_error(Metric::kLeaked, inherited),
                          with_error(Metric::kAllocated, heap.allocated_bytes),
                          with_error(Metric::kAllocations, heap.allocations)});
  }
  return table;
}

Table site_table(const std::vector<Row>& rows, Metric metric, size_t most) {
  const std::string_view heading = metric == Metric::kWritten  ? "Written by"
                                   : metric == Metric::kCopied ? "Allocated before the fork by"
                                                               : "Allocated by";
  Table table{{{std::string(info(metric == Metric::kWritten ? Metric::kCopied : metric).heading)},
               {"Error"},
               {"Share", Kind::kFigure, true},
               {"Changed", Kind::kFigure, true},
               {"Bystanders", Kind::kFigure, true},
               {std::string(heading), Kind::kName},
               {"", Kind::kName, true}}};
  const uint64_t whole = total(rows, metric).value;
  Estimate rest;
  uint64_t rest_count = 0;
  for (const Row& row : rows) {
    const Estimate& figure = row.figures[metric];
    if (figure.value == 0) break;
    if (table.rows.size() >= most) {
      rest += figure;
      ++rest_count;
      continue;
    }
    const bool compared = metric == Metric::kCopied && row.compared_bytes != 0;
    const std::optional<uint64_t> bystanders = row.bystander_bytes();
    table.rows.push_back(
        {format_figure(metric, figure.value), format_error(figure),
         format_share(figure.value, whole), compared ? format_bytes(row.changed_bytes) : "",
         compared && bystanders ? format_share(*bystanders, row.compared_bytes) : "", row.title,
         row.via});
  }
  if (rest_count != 0) {
    table.rows.push_back({format_figure(metric, rest.value), format_error(rest),
                          format_share(rest.value, whole), "", "",
                          format_count(rest_count) + " more"});
  }
  return table;
}

Table cause_table(const Capture& capture) {
  if (capture.causes.known() == 0) return {};
  Table table{{{"Copied"}, {"Share"}, {"Cause", Kind::kWord}, {"", Kind::kWord, true}}};
  for (const CauseShare& share : cause_shares(capture)) {
    table.rows.push_back({format_bytes(share.bytes),
                          format_share(share.bytes, capture.copied_bytes), std::string(share.name),
                          std::string(share.meaning)});
  }
  return table;
}

Table type_table(const Capture& capture, size_t most) {
  std::map<std::string_view, Figures> by_name;
  for (const Site& site : capture.sites) {
    if (!site.type.empty()) by_name[site.type] += Figures(site);
  }
  std::vector<std::pair<std::string_view, Figures>> types(by_name.begin(), by_name.end());
  std::stable_sort(types.begin(), types.end(), [](const auto& a, const auto& b) {
    return std::pair(a.second[Metric::kCopied].value, a.second[Metric::kPeak].value) >
           std::pair(b.second[Metric::kCopied].value, b.second[Metric::kPeak].value);
  });
  types.resize(std::min(types.size(), most));
  Table table{
      {{"Copied"}, {"Live at peak"}, {"Allocations", Kind::kFigure, true}, {"Type", Kind::kName}}};
  for (const auto& [name, figures] : types) {
    table.rows.push_back({with_error(Metric::kCopied, figures[Metric::kCopied]),
                          with_error(Metric::kPeak, figures[Metric::kPeak]),
                          with_error(Metric::kAllocations, figures[Metric::kAllocations]),
                          std::string(name)});
  }
  return table;
}

Table size_table(const Capture& capture, size_t most) {
  std::vector<SizeBucket> used = capture.sizes;
  std::erase_if(used, [](const SizeBucket& bucket) { return bucket.allocations.value == 0; });
  std::vector<SizeBucket> buckets;
  uint64_t commonest = 0;
  for (size_t i = 0; i < used.size(); ++i) {
    if (i % ((used.size() + most - 1) / most) == 0) buckets.emplace_back();
    buckets.back().up_to_bytes = used[i].up_to_bytes;
    buckets.back().allocations += used[i].allocations;
    buckets.back().allocated_bytes += used[i].allocated_bytes;
    commonest = std::max(commonest, buckets.back().allocations.value);
  }
  Table table{{{"Size up to"}, {"Allocated"}, {"Allocations"}, {"Error"}, {"", Kind::kWord, true}}};
  for (const SizeBucket& bucket : buckets) {
    table.rows.push_back({format_bytes(bucket.up_to_bytes),
                          format_bytes(bucket.allocated_bytes.value),
                          format_count(bucket.allocations.value), format_error(bucket.allocations),
                          bar(ratio(bucket.allocations.value, commonest), 24)});
  }
  return table;
}

}  // namespace cowherd
