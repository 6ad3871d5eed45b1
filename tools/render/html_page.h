// Self-contained pages. Their scripts, in html/, draw them from the JSON given here.
#pragma once

#include <string>

#include "tools/capture/capture.h"
#include "tools/render/metric.h"
#include "tools/support/json_writer.h"
#include "tools/support/page.h"

namespace cowherd {

enum class PageKind { kReport, kCompare };

[[nodiscard]] std::string html_page(PageKind kind, JsonWriter data);

/// In the form that the scripts' plainTable() takes.
void write_table(JsonWriter& json, const Table& table);

/// Its flame graph opens on `metric`. Advice names `capture_path`.
[[nodiscard]] std::string html_report(const Capture& capture, Metric metric,
                                      const std::string& capture_path);

}  // namespace cowherd
