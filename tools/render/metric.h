// The quantities by which stacks can be ranked.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "tools/capture/capture.h"
#include "tools/support/text.h"

namespace cowherd {

enum class Metric : uint8_t { kCopied, kWritten, kAllocated, kAllocations, kPeak, kLeaked };

struct MetricInfo {
  Metric metric;
  std::string_view name;
  std::string_view heading;
  std::string_view meaning;
  std::string_view pprof_type;
};

inline constexpr std::array<MetricInfo, 6> kMetrics{{
    {Metric::kCopied, "copied", "Copied", "Copied bytes, by the stack that allocated them",
     "copied"},
    {Metric::kWritten, "written", "Written", "Copied bytes, by the stack that wrote", "written"},
    {Metric::kAllocated, "allocated", "Allocated", "Bytes allocated in all", "alloc_space"},
    {Metric::kAllocations, "allocations", "Allocations", "Blocks allocated in all",
     "alloc_objects"},
    {Metric::kPeak, "peak", "Peak", "Bytes live at the peak", "inuse_space"},
    {Metric::kLeaked, "leaked", "At exit", "Bytes still live at exit", "leaked"},
}};

constexpr const MetricInfo& info(Metric metric) { return kMetrics[static_cast<size_t>(metric)]; }

/// One figure for each metric.
class Figures {
 public:
  Figures() = default;
  explicit Figures(const Site& site)
      : figures_{site.copied_bytes,     Estimate{},           site.heap.allocated_bytes,
                 site.heap.allocations, site.heap.peak_bytes, site.heap.leaked_bytes} {}
  explicit Figures(const Writer& writer) : figures_{Estimate{}, writer.copied_bytes} {}

  const Estimate& operator[](Metric metric) const { return figures_[static_cast<size_t>(metric)]; }
  Figures& operator+=(const Figures& other) {
    for (size_t i = 0; i < figures_.size(); ++i) figures_[i] += other.figures_[i];
    return *this;
  }

 private:
  std::array<Estimate, kMetrics.size()> figures_{};
};

inline std::string format_figure(Metric metric, uint64_t value) {
  return metric == Metric::kAllocations ? format_count(value) : format_bytes(value);
}

/// `±4%`, or nothing for an exact figure.
inline std::string format_error(const Estimate& figure) {
  if (figure.error == 0 || figure.value == 0) return "";
  return "±" + format_share(std::max(figure.error, figure.value / 100), figure.value);
}

/// Copied bytes, or the heap's peak where nothing was copied.
inline Metric main_metric(const Capture& capture) {
  return capture.copied_bytes != 0 ? Metric::kCopied : Metric::kPeak;
}

}  // namespace cowherd
