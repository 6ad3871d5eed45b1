#include "tools/render/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "tools/render/findings.h"
#include "tools/render/rows.h"
#include "tools/support/page.h"

namespace cowherd {
namespace {

/// Causes are found on one page in this many.
constexpr double kPagesPerCauseSample = 64;

uint64_t distance(const Change& change) {
  return std::max(change.before.value, change.after.value) -
         std::min(change.before.value, change.after.value);
}

/// Beyond three standard errors, since hundreds of sites are tested, and beyond the 2% by which
/// even exact figures differ from run to run.
bool is_real(const Change& change, uint64_t least) {
  const double noise = 1.5 * std::hypot(change.before.error, change.after.error);
  return static_cast<double>(distance(change)) > noise &&
         distance(change) > std::max({least, change.before.value / 50, change.after.value / 50});
}

/// One function of the program, or all the stripped code of one module.
struct Function {
  Change whole;
  std::map<uint64_t, Change> lines;

  /// Whether nine tenths of it lies, in both captures, on lines that both have.
  [[nodiscard]] bool kept_its_lines() const {
    uint64_t moved = 0;
    for (const auto& [line, change] : lines) {
      if (change.before.value == 0 || change.after.value == 0) moved += distance(change);
    }
    return lines.size() == 1 || moved <= std::min(whole.before.value, whole.after.value) / 10;
  }

  /// Named by a line, if the later capture has all of it on one.
  [[nodiscard]] Change as_one() const {
    for (const auto& [line, change] : lines) {
      if (change.after.value == whole.after.value && whole.after.value != 0) {
        return {change.title, whole.before, whole.after};
      }
    }
    return whole;
  }
};

void add_rows(std::map<std::string, Function>& functions, const Capture& capture, Metric metric,
              Estimate Change::*side) {
  for (const Row& row : rows_by(capture, metric)) {
    if (row.figures[metric].value == 0) break;
    std::string title = row.title;
    uint64_t place = 0;
    if (row.lead) {
      Frame frame = *row.lead;
      const size_t length = frame_title(frame).size();
      place = frame.function.empty() ? frame.offset : std::exchange(frame.line, 0);
      title.replace(0, length,
                    frame.function.empty()
                        ? fmt::format("stripped code in {}", base_name(frame.module))
                        : frame_title(frame));
    }
    Function& function = functions[title];
    function.whole.title = title;
    function.whole.*side += row.figures[metric];
    function.lines[place].title = row.title;
    function.lines[place].*side += row.figures[metric];
  }
}

std::string format_change(const Change& change, Metric metric) {
  return (change.after.value < change.before.value ? "-" : "+") +
         format_figure(metric, distance(change));
}

std::string format_relative(const Change& change) {
  if (change.before.value == 0) return "new";
  if (change.after.value == 0) return "gone";
  return (change.after.value < change.before.value ? "-" : "+") +
         format_share(distance(change), change.before.value);
}

Table change_table(std::string heading, const std::vector<Change>& changes, Metric metric,
                   uint64_t least) {
  Table table{{{"Before"},
               {"After"},
               {"Change"},
               {"", Column::Kind::kFigure, true},
               {std::move(heading), Column::Kind::kName}}};
  for (const Change& change : changes) {
    const bool real = is_real(change, least);
    table.rows.push_back({format_figure(metric, change.before.value),
                          format_figure(metric, change.after.value),
                          real                    ? format_change(change, metric)
                          : distance(change) == 0 ? "none"
                                                  : "noise",
                          real ? format_relative(change) : "", change.title});
  }
  return table;
}

std::vector<Change> total_changes(const Capture& before, const Capture& after) {
  std::vector<Change> changes{
      {"memory at the peak", {before.peak_pss_bytes}, {after.peak_pss_bytes}},
      {"copied", {before.copied_bytes}, {after.copied_bytes}}};
  if (const auto first = capacity_of(before), second = capacity_of(after); first && second) {
    changes.push_back({"each worker", {first->worker_bytes}, {second->worker_bytes}});
  }
  for (const Metric metric : {Metric::kPeak, Metric::kLeaked, Metric::kAllocated}) {
    Change change{fmt::format("heap: {}", info(metric).name)};
    for (const Site& site : before.sites) change.before += Figures(site)[metric];
    for (const Site& site : after.sites) change.after += Figures(site)[metric];
    if (change.before.value + change.after.value != 0) changes.push_back(change);
  }
  return changes;
}

std::vector<Change> cause_changes(const Capture& before, const Capture& after) {
  std::map<Cause, Change> causes;
  const auto add = [&](const Capture& capture, Estimate Change::*side) {
    const double sample_bytes = kPagesPerCauseSample * static_cast<double>(capture.page_bytes);
    for (const CauseShare& share : cause_shares(capture)) {
      const double error = 2 * std::sqrt(static_cast<double>(share.bytes) * sample_bytes);
      causes[share.cause].title = share.name;
      causes[share.cause].*side = {share.bytes, static_cast<uint64_t>(std::min(error, 1e18))};
    }
  };
  add(before, &Change::before);
  add(after, &Change::after);
  std::vector<Change> changes;
  changes.reserve(causes.size());
  for (auto& [cause, change] : causes) changes.push_back(std::move(change));
  return changes;
}

}  // namespace

std::vector<Change> changed_sites(const Capture& before, const Capture& after, Metric metric) {
  std::map<std::string, Function> functions;
  add_rows(functions, before, metric, &Change::before);
  add_rows(functions, after, metric, &Change::after);
  std::vector<Change> changes;
  Change all;
  for (const auto& [title, function] : functions) {
    all.before += function.whole.before;
    all.after += function.whole.after;
    if (function.kept_its_lines()) {
      for (const auto& [line, change] : function.lines) changes.push_back(change);
    } else {
      changes.push_back(function.as_one());
    }
  }
  // A site that one run missed has no error of its own, and may hold a few samples' worth.
  const uint64_t unseen =
      metric == Metric::kAllocations ? 0 : 4 * std::max(before.sample_bytes, after.sample_bytes);
  const uint64_t least = std::max(unseen, std::max(all.before.value, all.after.value) / 200);
  std::erase_if(changes, [&](const Change& change) { return !is_real(change, least); });
  std::stable_sort(changes.begin(), changes.end(),
                   [](const Change& a, const Change& b) { return distance(a) > distance(b); });
  return changes;
}

std::string diff_report(const Capture& before, const Capture& after, Metric metric, size_t top,
                        Terminal terminal) {
  constexpr uint64_t kLeastBytes = 256 << 10;
  Page page(terminal);
  page.line("Before: " + describe_run(before), Style::kDim);
  page.line("After:  " + describe_run(after), Style::kDim);
  page.gap();
  page.table(change_table("Total", total_changes(before, after), Metric::kCopied, kLeastBytes));
  page.gap();
  page.table(change_table("Cause", cause_changes(before, after), Metric::kCopied, kLeastBytes));
  page.gap();
  std::vector<Change> sites = changed_sites(before, after, metric);
  const size_t hidden = sites.size() - std::min(sites.size(), top);
  sites.resize(sites.size() - hidden);
  page.table(change_table(fmt::format("Site ({})", info(metric).name), sites, metric, 0));
  if (hidden != 0)
    page.paragraph(fmt::format("{} changed less; see --top.", plural(hidden, "site")));
  page.paragraph(
      fmt::format("No {}site changed by more than noise.", sites.empty() ? "" : "other "),
      sites.empty() ? Style::kPlain : Style::kDim);
  return page.finish();
}

}  // namespace cowherd
