// The data that html/report.js draws.

#include "tools/capture/schema.h"
#include "tools/render/advice.h"
#include "tools/render/findings.h"
#include "tools/render/html_page.h"
#include "tools/render/profile.h"
#include "tools/render/tables.h"

namespace cowherd {
namespace {

constexpr size_t kRowsInPlainTable = 25;

void write_findings(JsonWriter& json, const Capture& capture, const std::string& capture_path) {
  json.field("title", printable(describe_run(capture)));
  json.field("verdict", verdict(capture));
  json.field("capacity", describe_capacity(capture));
  json.field("sides", describe_sides(capture));
  json.list("notes", capture.notes, [&](const std::string& note) { json.value(printable(note)); });
  json.objects("advice", advise(capture, capture_path), [&](const Advice& advice) {
    json.field("saving_bytes", advice.saving_bytes);
    json.field("action", printable(advice.action));
    json.field("check", advice.check);
  });
  json.key("tables").object([&] {
    write_table(json.key("causes"), cause_table(capture));
    write_table(json.key("writers"), site_table(rows_by(capture, Metric::kWritten),
                                                Metric::kWritten, kRowsInPlainTable));
    write_table(json.key("types"), type_table(capture, kRowsInPlainTable));
    write_table(json.key("heaps"), heap_table(capture, kRowsInPlainTable));
    write_table(json.key("sizes"), size_table(capture, kRowsInPlainTable));
  });
}

void write_processes(JsonWriter& json, const Capture& capture) {
  json.field("duration_ms", capture.duration_ms);
  json.objects("processes", process_tree(capture), [&](const TreeEntry& entry) {
    const Process& process = capture.processes[entry.process];
    json.field("pid", process.pid);
    json.field("index", entry.process);
    if (process.parent) json.field("parent", *process.parent);
    json.field("name", printable(process_name(capture, process)));
    json.field("ended", printable(describe_end(process)));
    json.field("end_ms", process.end_ms);
    json.field("shared", process.shared_bytes);
    json.field("copied", process.copied_bytes);
    json.field("fresh", process.fresh_bytes);
    json.list("timeline", process.timeline, [&](const Moment& moment) {
      json.tuple(moment.time_ms, moment.shared_bytes, moment.copied_bytes, moment.fresh_bytes);
    });
    json.list("events", process.events,
              [&](const Event& event) { json.tuple(event.time_ms, name_of(event.kind)); });
  });
}

void write_page_map(JsonWriter& json, const Capture& capture) {
  json.key("page_map").object([&] {
    json.field("page_bytes", capture.page_bytes);
    json.field("pages_per_cell", capture.page_map.pages_per_cell);
    json.objects("regions", capture.page_map.regions, [&](const PageRegion& region) {
      json.field("name", printable(region.name));

      json.list("resident", region.resident, [&](uint32_t pages) { json.value(pages); });
      json.list("copies", region.copies, [&](uint32_t copies) { json.value(copies); });
    });
  });
}

void write_flames(JsonWriter& json, const Capture& capture) {
  json.objects("metrics", kMetrics, [&](const MetricInfo& metric) {
    json.field("name", metric.name);
    json.field("heading", metric.heading);
    json.field("meaning", metric.meaning);
  });
  const Flames flames = flames_of(capture);
  json.list("names", flames.names, [&](const std::string& name) { json.value(name); });
  json.list("stacks", flames.samples, [&](const Sample& sample) {
    json.array([&] {
      for (const MetricInfo& metric : kMetrics) json.value(sample.figures[metric.metric].value);
      for (const uint32_t name : sample.stack) json.value(name);
    });
  });
}

void write_sites(JsonWriter& json, const Capture& capture) {
  json.objects("sites", rows_by(capture, main_metric(capture)), [&](const Row& row) {
    json.field("title", printable(row.title));
    json.field("via", printable(row.via));
    json.field("file", row.lead ? printable(row.lead->file) : "");
    json.field("search", printable(row.lead ? function_name(*row.lead) : row.title));
    json.list("values", kMetrics,
              [&](const MetricInfo& metric) { json.value(row.figures[metric.metric].value); });
    json.list("errors", kMetrics, [&](const MetricInfo& metric) {
      json.value(format_error(row.figures[metric.metric]));
    });
    json.field("compared", row.compared_bytes);
    if (const auto bytes = row.bystander_bytes()) json.field("bystanders", *bytes);
    json.field("changed", row.changed_bytes);
  });
}

}  // namespace

std::string html_report(const Capture& capture, Metric metric, const std::string& capture_path) {
  JsonWriter json;
  json.object([&] {
    json.field("metric", static_cast<int>(metric));
    write_findings(json, capture, capture_path);
    write_processes(json, capture);
    write_page_map(json, capture);
    write_flames(json, capture);
    write_sites(json, capture);
  });
  return html_page(PageKind::kReport, std::move(json));
}

}  // namespace cowherd
