// `--metric`, which `report` and `diff` share.
#pragma once

#include "tools/cli/command.h"
#include "tools/render/metric.h"

namespace cowherd::cli {

inline Option metric_option(std::string& target) {
  std::vector<std::string> names;
  names.reserve(kMetrics.size());
  for (const MetricInfo& metric : kMetrics) names.emplace_back(metric.name);
  return choice_option("-m,--metric", std::move(names), "Rank by", target);
}

/// What metric_option() stored, if it was given.
inline std::optional<Metric> chosen_metric(std::string_view name) {
  for (const MetricInfo& metric : kMetrics) {
    if (metric.name == name) return metric.metric;
  }
  return std::nullopt;
}

}  // namespace cowherd::cli
