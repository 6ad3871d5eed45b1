#include "tools/compare/views.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "allocator/os/size_text.h"
#include "tools/compare/judge.h"
#include "tools/render/html_page.h"

namespace cowherd::compare {
namespace {

struct Quantity {
  std::string_view key;
  std::string_view heading;
  double (*of)(const Trial&);
  std::string (*format)(double);
};

template <auto member>
double of_run(const Trial& trial) {
  return static_cast<double>(trial.*member);
}
template <auto member, int divisor = 1>
double of_collector(const Trial& trial) {
  return static_cast<double>(trial.collector.value_or(CollectorStats{}).*member) / divisor;
}
std::string bytes(double value) { return format_bytes(static_cast<uint64_t>(value)); }
std::string count(double value) { return format_count(static_cast<uint64_t>(value)); }

constexpr int kNanoseconds = 1'000'000'000;
using Stats = CollectorStats;

constexpr Quantity kQuantities[] = {
    {"seconds", "Time", of_run<&Trial::seconds>, format_duration},
    {"peak_pss_bytes", "Peak memory", of_run<&Trial::peak_pss_bytes>, bytes},
    {"final_pss_bytes", "Final", of_run<&Trial::final_pss_bytes>, bytes},
    {"copied_bytes", "Copied", of_run<&Trial::copied_bytes>, bytes},
    {"collections", "Collections", of_collector<&Stats::collections>, count},
    {"gc_seconds", "GC time", of_collector<&Stats::time_ns, kNanoseconds>, format_duration},
    {"longest_pause_seconds", "Longest pause", of_collector<&Stats::longest_pause_ns, kNanoseconds>,
     format_duration},
    {"heap_bytes", "Heap", of_collector<&Stats::heap_bytes>, bytes},
    {"heap_pages", "Pages", of_collector<&Stats::heap_pages>, count},
    {"live_slots", "Live slots", of_collector<&Stats::live_slots>, count},
    {"free_slots", "Free slots", of_collector<&Stats::free_slots>, count},
    {"minor_collections", "Minor", of_collector<&Stats::minor_collections>, count},
    {"major_collections", "Major", of_collector<&Stats::major_collections>, count},
    {"compactions", "Compactions", of_collector<&Stats::compactions>, count},
};
constexpr std::span<const Quantity> kOfAnyProgram = std::span(kQuantities).first(4);
constexpr std::span<const Quantity> kOfCollector = std::span(kQuantities).subspan(4);

std::span<const Quantity> quantities_of(const Cell& cell) {
  if (!cell.is_measured()) return {};
  return cell.trials.front().collector ? std::span<const Quantity>(kQuantities) : kOfAnyProgram;
}

std::string status_of(const Cell& cell) {
  return !cell.failure.empty() ? cell.failure : cell.trials.empty() ? "not run" : "ok";
}

std::string line_to_paste(const Comparison& comparison, const Judgement& judgement) {
  if (!judgement.choice) return "";
  std::string line;
  const std::vector<std::string>& preloads = judgement.choice->preloads;
  if (!preloads.empty()) {
    line = fmt::format("LD_PRELOAD={} ", shell_word(fmt::to_string(fmt::join(preloads, ":"))));
  }
  for (const std::string& setting : judgement.choice->environment) {
    const size_t value = setting.find('=') + 1;
    line += fmt::format("{}{} ", setting.substr(0, value), shell_word(setting.substr(value)));
  }
  return line + shell_line(comparison.command);
}

std::string legend(const Comparison& comparison) {
  size_t fewest = SIZE_MAX;
  size_t most = 0;
  for (const Cell& cell : comparison.cells) {
    if (!cell.is_measured()) continue;
    fewest = std::min(fewest, cell.trials.size());
    most = std::max(most, cell.trials.size());
  }
  std::string text = comparison.interrupted ? "Interrupted. " : "";
  if (std::any_of(comparison.cells.begin(), comparison.cells.end(),
                  [](const Cell& cell) { return !cell.failure.empty(); })) {
    text += "To see why a run failed, keep its output with --log FILE. ";
  }
  if (most == 0) return text;
  text += fmt::format(
      "Medians of {}{}, ± half their range; changes are against the first row measured. "
      "* marks the best trade-offs.",
      fewest == most ? "" : fmt::format("{} to ", fewest), plural(most, "run"));
  return text + (fewest < kFewestRuns ? " So few runs cannot tell a difference from noise." : "");
}

std::string with_spread(const Cell& cell, const Quantity& quantity) {
  const Series series(cell, quantity.of);
  const std::string median = quantity.format(series.median());
  return cell.trials.size() < 2 ? median
                                : fmt::format("{} ±{:.0f}%", median, series.spread() * 100);
}

std::string change(const Cell& cell, const Cell& baseline, const Quantity& quantity) {
  if (&cell == &baseline) return "";
  const Series ours(cell, quantity.of);
  const Series theirs(baseline, quantity.of);
  if (!ours.differs_from(theirs)) return "noise";
  return fmt::format("{:+.0f}%", (ours.median() / theirs.median() - 1) * 100);
}

/// Variables often share a long beginning, such as COWHERD_GC_, which headings can do without.
std::string axis_heading(const Axis& axis) {
  for (const std::string_view prefix : {"COWHERD_GC_", "RUBY_GC_"}) {
    if (axis.name.starts_with(prefix)) return axis.name.substr(prefix.size());
  }
  return axis.name;
}

Table main_table(const Comparison& comparison, const Judgement& judgement) {
  Table table{{{"#"}}};
  for (const Axis& axis : comparison.axes) {
    table.columns.push_back({axis_heading(axis), Column::Kind::kName});
  }
  table.columns.insert(table.columns.end(), {{"Time"},
                                             {""},
                                             {"Peak memory"},
                                             {""},
                                             {"Final", Column::Kind::kFigure, true},
                                             {"Copied"},
                                             {"", Column::Kind::kWord}});
  for (size_t i = 0; i < comparison.cells.size(); ++i) {
    const Cell& cell = comparison.cells[i];
    std::vector<std::string>& row = table.rows.emplace_back(1, fmt::to_string(i + 1));
    for (const std::string& value : cell.values) row.push_back(value.empty() ? "(as is)" : value);
    if (!cell.is_measured()) {
      row.push_back(status_of(cell));
      continue;
    }
    for (const Quantity& quantity : kOfAnyProgram.first(2)) {
      row.push_back(with_spread(cell, quantity));
      row.push_back(change(cell, *judgement.baseline, quantity));
    }
    for (const Quantity& quantity : kOfAnyProgram.subspan(2)) {
      row.push_back(quantity.format(Series(cell, quantity.of).median()));
    }
    row.emplace_back(judgement.is_best[i] ? "*" : "");
  }
  return table;
}

Table collector_table(const Comparison& comparison) {
  Table table{{{"#"}}};
  for (const Quantity& quantity : kOfCollector) {
    table.columns.push_back({std::string(quantity.heading), Column::Kind::kFigure, true});
  }
  for (size_t i = 0; i < comparison.cells.size(); ++i) {
    const Cell& cell = comparison.cells[i];
    if (quantities_of(cell).size() <= kOfAnyProgram.size()) continue;
    std::vector<std::string>& row = table.rows.emplace_back(1, fmt::to_string(i + 1));
    for (const Quantity& quantity : kOfCollector) {
      row.push_back(quantity.format(Series(cell, quantity.of).median()));
    }
  }
  return table;
}

/// A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
std::string csv_text(std::string_view given) {
  const std::string text = printable(given);
  const bool is_formula = text.find_first_of("=+-@") == 0 && !parse_number(text.substr(1));
  std::string cell = is_formula ? "'" : "";
  for (const char byte : text) cell.append(byte == '"' ? 2 : 1, byte);
  return cell.find_first_of(",\";") == std::string::npos ? cell : '"' + cell + '"';
}

void write_cell(JsonWriter& json, const Comparison& comparison, const Judgement& judgement,
                const Cell& cell) {
  json.key("settings").object([&] {
    for (size_t i = 0; i < cell.values.size(); ++i) {
      json.field(comparison.axes[i].name, cell.values[i]);
    }
  });
  json.field("status", status_of(cell));
  json.field("runs", cell.trials.size());
  json.field("best", static_cast<bool>(judgement.is_best[&cell - comparison.cells.data()]));
  json.field("chosen", &cell == judgement.choice);
  for (const Quantity& quantity : quantities_of(cell)) {
    json.key(quantity.key).object([&] {
      const Series series(cell, quantity.of);
      json.field("median", series.median());
      json.field("min", series.least());
      json.field("max", series.most());
      json.field("differs", series.differs_from(Series(*judgement.baseline, quantity.of)));
      json.list("values", cell.trials, [&](const Trial& trial) { json.value(quantity.of(trial)); });
    });
  }
}

}  // namespace

std::string as_text(const Comparison& comparison, Terminal terminal) {
  const Judgement judgement = judge(comparison);
  Page page(terminal);
  page.table(main_table(comparison, judgement));
  page.gap();
  page.table(collector_table(comparison));
  page.gap();
  page.paragraph(legend(comparison), Style::kDim);
  page.gap();
  for (const std::string& warning : comparison.warnings) page.paragraph("Warning: " + warning);
  page.paragraph(judgement.conclusion, Style::kBold);
  if (judgement.choice) page.verbatim(line_to_paste(comparison, judgement));
  return page.finish();
}

std::string as_json(const Comparison& comparison) {
  const Judgement judgement = judge(comparison);
  JsonWriter json;
  json.object([&] {
    json.list("command", comparison.command, [&](const std::string& word) { json.value(word); });
    json.field("interrupted", comparison.interrupted);
    json.objects("cells", comparison.cells,
                 [&](const Cell& cell) { write_cell(json, comparison, judgement, cell); });
    json.list("warnings", comparison.warnings, [&](const std::string& text) { json.value(text); });
    json.field("conclusion", judgement.conclusion);
    json.field("paste", line_to_paste(comparison, judgement));
  });
  return json.finish();
}

std::string as_csv(const Comparison& comparison) {
  const Judgement judgement = judge(comparison);
  size_t quantities = kOfAnyProgram.size();
  for (const Cell& cell : comparison.cells) {
    quantities = std::max(quantities, quantities_of(cell).size());
  }
  std::string text;
  for (const Axis& axis : comparison.axes) text += axis.name + ',';
  text += "status,runs,best";
  for (const Quantity& quantity : std::span(kQuantities).first(quantities)) {
    text += fmt::format(",{0},{0}_min,{0}_max", quantity.key);
  }
  for (size_t i = 0; i < comparison.cells.size(); ++i) {
    const Cell& cell = comparison.cells[i];
    text += '\n';
    for (const std::string& value : cell.values) text += csv_text(value) + ',';
    text += fmt::format("{},{},{}", csv_text(status_of(cell)), cell.trials.size(),
                        static_cast<bool>(judgement.is_best[i]));
    for (const Quantity& quantity : quantities_of(cell)) {
      const Series series(cell, quantity.of);
      text +=
          fmt::format(",{:.15g},{:.15g},{:.15g}", series.median(), series.least(), series.most());
    }
    text.append(3 * (quantities - quantities_of(cell).size()), ',');
  }
  return text + '\n';
}

std::string as_html(const Comparison& comparison) {
  const Judgement judgement = judge(comparison);
  JsonWriter json;
  const auto write_point = [&](size_t i) {
    const Cell& cell = comparison.cells[i];
    json.field("number", i + 1);
    json.field("label", printable(describe(comparison, cell)));
    json.field("best", static_cast<bool>(judgement.is_best[i]));
    const Series time = time_of(cell);
    const Series memory = memory_of(cell);
    json.key("seconds").tuple(time.least(), time.median(), time.most());
    json.key("bytes").tuple(memory.least(), memory.median(), memory.most());
  };
  json.object([&] {
    json.field("title", shell_line(comparison.command));
    json.field("conclusion", printable(judgement.conclusion));
    json.field("paste", line_to_paste(comparison, judgement));
    json.list("warnings", comparison.warnings,
              [&](const std::string& text) { json.value(printable(text)); });
    json.field("legend", legend(comparison));
    json.key("tables").array([&] {
      write_table(json, main_table(comparison, judgement));
      write_table(json, collector_table(comparison));
    });
    json.key("points").array([&] {
      for (size_t i = 0; i < comparison.cells.size(); ++i) {
        if (comparison.cells[i].is_measured()) json.object([&] { write_point(i); });
      }
    });
  });
  return html_page(PageKind::kCompare, std::move(json));
}

}  // namespace cowherd::compare
