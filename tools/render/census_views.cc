#include "tools/render/census_views.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/support/json_writer.h"
#include "tools/support/page.h"
#include "tools/support/text.h"

namespace cowherd {
namespace {

using kernel::Census;
using kernel::kMappingKindNames;
using kernel::Member;
using kernel::MemoryUse;
using kernel::UseByKind;

struct Measure {
  std::string_view name;
  std::string_view heading;
  std::string_view help;
  uint64_t (*of)(const MemoryUse&);
};

constexpr Measure kMeasures[] = {
    {"resident_bytes", "Resident", "Memory in RAM, with shared pages counted in full (RSS).",
     [](const MemoryUse& use) { return use.resident; }},
    {"proportional_bytes", "Proportional",
     "Memory in RAM, with each page divided among the processes that map it (PSS).",
     [](const MemoryUse& use) { return use.proportional; }},
    {"shared_bytes", "Shared", "Memory in RAM that another process maps too.",
     [](const MemoryUse& use) { return use.shared(); }},
    {"private_bytes", "Private", "Memory in RAM that no other process maps (USS).",
     [](const MemoryUse& use) { return use.unshared(); }},
    {"swap_bytes", "Swap", "Memory that is swapped out.",
     [](const MemoryUse& use) { return use.swap; }},
};

size_t unreadable(const Census& census) {
  return std::count_if(census.members.begin(), census.members.end(),
                       [](const Member& member) { return !member.problem.empty(); });
}

Table measure_table(std::vector<Column> columns) {
  for (const Measure& measure : kMeasures) {
    columns.push_back({std::string(measure.heading), Column::Kind::kFigure,
                       measure.heading == "Shared" || measure.heading == "Swap"});
  }
  return {std::move(columns)};
}

void add_row(Table& table, std::vector<std::string> cells, const MemoryUse& use) {
  for (const Measure& measure : kMeasures) {
    const bool blank = measure.heading == "Swap" && use.swap == 0;
    cells.push_back(blank ? "" : format_bytes(measure.of(use)));
  }
  table.rows.push_back(std::move(cells));
}

std::string summary(const Census& census, const MemoryUse& total) {
  const size_t counted = census.members.size() - unreadable(census);
  std::string text = fmt::format("{} {} {} in all", plural(counted, "process"),
                                 counted == 1 ? "takes" : "take", format_bytes(total.proportional));
  if (counted > 1) {
    text += fmt::format(", though their resident sizes add up to {}", format_bytes(total.resident));
  }
  if (const auto cost = census.worker_cost(); cost && *cost != 0) {
    const uint64_t limit = census.memory_limit_bytes;
    text += fmt::format(". One more worker would cost {}, and {} has room for {} more",
                        format_bytes(*cost), format_bytes(limit),
                        format_count((limit - std::min(limit, total.proportional)) / *cost));
  }
  return text + ".";
}

void write_use(JsonWriter& json, const UseByKind& use) {
  const auto write_measures = [&](const MemoryUse& part) {
    for (const Measure& measure : kMeasures) json.field(measure.name, measure.of(part));
  };
  write_measures(use.total);
  json.key("kinds").object([&] {
    for (size_t kind = 0; kind < use.kinds.size(); ++kind) {
      json.key(kMappingKindNames[kind]).object([&] { write_measures(use.kinds[kind]); });
    }
  });
}

void write_member(JsonWriter& json, const Member& member) {
  json.field("pid", member.relative.status.pid);
  json.field("parent_pid", member.relative.status.parent_pid);
  json.field("command", member.command);
  if (member.problem.empty()) {
    write_use(json, member.use);
  } else {
    json.field("error", member.problem);
  }
}

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char byte : printable(value)) {
    if (byte == '\\' || byte == '"') text += '\\';
    text += byte;
  }
  return text + '"';
}

std::string process_gauge(const std::string& family, size_t processes) {
  return fmt::format("# HELP {0} Processes in the family.\n# TYPE {0} gauge\n{0}{{{1}}} {2}\n",
                     "cowherd_family_processes", label("family", family), processes);
}

}  // namespace

std::string census_text(const Census& census, Terminal terminal) {
  const UseByKind total = census.total();
  Table processes = measure_table({{"PID"}, {"Process", Column::Kind::kName}});
  for (const Member& member : census.members) {
    if (!member.problem.empty()) continue;
    add_row(processes,
            {fmt::to_string(member.relative.status.pid),
             std::string(std::min<size_t>(member.relative.depth, 8), ' ') + member.command},
            member.use.total);
  }
  Table kinds = measure_table({{"Mappings", Column::Kind::kWord}});
  for (size_t kind = 0; kind < total.kinds.size(); ++kind) {
    const MemoryUse& use = total.kinds[kind];
    if (use.resident + use.swap != 0) add_row(kinds, {std::string(kMappingKindNames[kind])}, use);
  }
  add_row(kinds, {"all"}, total.total);

  Page page(terminal);
  page.paragraph(summary(census, total.total), Style::kBold);
  page.gap();
  page.table(processes);
  page.gap();
  page.table(kinds);
  page.gap();
  for (const Member& member : census.members) {
    if (member.problem.empty()) continue;
    page.paragraph(fmt::format("Not counted: {} ({}): {}", member.relative.status.pid,
                               member.relative.status.name, member.problem),
                   Style::kPlain, 2);
  }
  return page.finish();
}

std::string census_json(const Census& census) {
  JsonWriter json;
  json.object([&] {
    json.key("total").object([&] { write_use(json, census.total()); });
    if (const auto cost = census.worker_cost()) json.field("worker_cost_bytes", *cost);
    json.field("memory_limit_bytes", census.memory_limit_bytes);
    json.objects("processes", census.members,
                 [&](const Member& member) { write_member(json, member); });
  });
  return json.finish();
}

std::string census_prometheus(const Census& census) {
  // The family is labelled by name, so that its series outlive a restart.
  const std::string& top = census.members.front().relative.status.name;
  const std::string family = label("family", top);
  const UseByKind total = census.total();
  std::string text = process_gauge(top, census.members.size());
  std::string metric;
  const auto begin = [&](std::string_view scope, std::string_view name, std::string_view help) {
    metric = fmt::format("cowherd_{}_{}", scope, name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", metric, help);
  };
  const auto series = [&](std::string_view labels, uint64_t value) {
    text +=
        fmt::format("{}{{{}{}{}}} {}\n", metric, family, labels.empty() ? "" : ",", labels, value);
  };
  begin("family", "unreadable_processes", "Processes whose memory is not counted.");
  series("", unreadable(census));
  if (const auto cost = census.worker_cost()) {
    begin("family", "worker_cost_bytes", "The median private memory of a forked worker.");
    series("", *cost);
  }
  for (const Measure& measure : kMeasures) {
    begin("family", measure.name, measure.help);
    for (size_t kind = 0; kind < total.kinds.size(); ++kind) {
      series(label("kind", kMappingKindNames[kind]), measure.of(total.kinds[kind]));
    }
    begin("process", measure.name, measure.help);
    for (const Member& member : census.members) {
      if (!member.problem.empty()) continue;
      const kernel::ProcessStatus& status = member.relative.status;
      series(fmt::format("pid=\"{}\",{}", status.pid, label("name", status.name)),
             measure.of(member.use.total));
    }
  }
  return text;
}

std::string ended_prometheus(const std::string& family) { return process_gauge(family, 0); }

}  // namespace cowherd
