// Sites and writers as their reader thinks of them: one row for each line of their own code.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/capture/capture.h"
#include "tools/render/frames.h"
#include "tools/render/metric.h"

namespace cowherd {

/// Points into its capture.
struct Row {
  std::string title;
  const Frame* lead = nullptr;  ///< Null for a row with no stack.
  SiteKind kind = SiteKind::kMalloc;
  std::string type;
  Figures figures;
  Causes causes;
  uint64_t compared_bytes = 0;  ///< Of its copied bytes, those whose blocks were compared.
  uint64_t written_bytes = 0;
  uint64_t changed_bytes = 0;

  StackView stack;  ///< The heaviest of those that it adds up.
  std::string via;  ///< That stack's innermost function, or for a writer the code that called it.

  /// Of its compared bytes, those in objects that nobody wrote. Unknown when most of its pages
  /// were `touched`, since a write that was put back does not show which object took it.
  [[nodiscard]] std::optional<uint64_t> bystander_bytes() const {
    if (compared_bytes == 0 || causes[Cause::kTouched] > causes.known() / 2) return std::nullopt;
    return compared_bytes - written_bytes;
  }
};

/// Every row, from the largest by `metric`. The rows of Metric::kWritten are writers.
[[nodiscard]] std::vector<Row> rows_by(const Capture& capture, Metric metric);

[[nodiscard]] Estimate total(const std::vector<Row>& rows, Metric metric);

/// What a site with no stack is called.
[[nodiscard]] std::string site_name(const Site& site);
inline constexpr std::string_view kUnknownWriter = "writer unknown";

}  // namespace cowherd
