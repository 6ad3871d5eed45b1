#include "tools/compare/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cowherd::compare {
namespace {

struct Point {
  const Cell* cell;
  Series time;
  Series memory;

  [[nodiscard]] double cost() const { return time.median() * memory.median(); }
  [[nodiscard]] bool beats(const Point& other) const {
    return (time.is_below(other.time) && !other.memory.is_below(memory)) ||
           (memory.is_below(other.memory) && !other.time.is_below(time));
  }
};

std::string relative(const Series& chosen, const Series& baseline, std::string_view what) {
  if (!chosen.differs_from(baseline)) return fmt::format("the same {} (within noise)", what);
  const double change = chosen.median() / baseline.median() - 1;
  return fmt::format("{:.0f}% {} {}", std::abs(change) * 100, change < 0 ? "less" : "more", what);
}

std::string conclude(const Comparison& comparison, const std::vector<Point>& points,
                     const Point& choice) {
  const Point& baseline = points.front();
  const std::string chosen = describe(comparison, *choice.cell);
  if (points.size() == 1) return fmt::format("Only {} was measured.", chosen);
  if (&choice != &baseline) {
    return fmt::format("Use {}. Against {}, it takes {} and {}.", chosen,
                       describe(comparison, *baseline.cell),
                       relative(choice.memory, baseline.memory, "memory"),
                       relative(choice.time, baseline.time, "time"));
  }
  const bool all_alike = std::none_of(points.begin(), points.end(), [&](const Point& point) {
    return point.time.differs_from(baseline.time) || point.memory.differs_from(baseline.memory);
  });
  return fmt::format("Keep {}: {}.", chosen,
                     all_alike ? "every difference from it is noise"
                               : "no other setting is a better trade of time against memory");
}

}  // namespace

Series::Series(const Cell& cell, double (*quantity)(const Trial&)) {
  values_.reserve(cell.trials.size());
  for (const Trial& trial : cell.trials) values_.push_back(quantity(trial));
  std::sort(values_.begin(), values_.end());
}

double Series::median() const {
  return (values_[(values_.size() - 1) / 2] + values_[values_.size() / 2]) / 2;
}

double Series::spread() const { return median() == 0 ? 0 : (most() - least()) / 2 / median(); }

bool Series::differs_from(const Series& other) const {
  if (std::abs(median() - other.median()) <= 0.02 * std::max(median(), other.median()))
    return false;
  if (std::min(values_.size(), other.values_.size()) < kFewestRuns) {
    return most() < other.least() || other.most() < least();
  }
  double wins = 0;
  for (const double value : values_) {
    for (const double rival : other.values_) wins += value < rival ? 1 : value == rival ? 0.5 : 0;
  }
  const auto ours = static_cast<double>(values_.size());
  const auto theirs = static_cast<double>(other.values_.size());
  const double deviation = std::sqrt(ours * theirs * (ours + theirs + 1) / 12);
  return std::abs(wins - ours * theirs / 2) > 1.96 * deviation;
}

Series time_of(const Cell& cell) {
  return {cell, [](const Trial& trial) { return trial.seconds; }};
}

Series memory_of(const Cell& cell) {
  return {cell, [](const Trial& trial) { return static_cast<double>(trial.peak_pss_bytes); }};
}

Judgement judge(const Comparison& comparison) {
  Judgement judgement{.is_best = std::vector<bool>(comparison.cells.size()),
                      .conclusion = "No setting was measured."};
  std::vector<Point> points;
  for (const Cell& cell : comparison.cells) {
    if (cell.is_measured()) points.push_back({&cell, time_of(cell), memory_of(cell)});
  }
  if (points.empty()) return judgement;
  const auto is_best = [&](const Point& point) {
    return judgement.is_best[point.cell - comparison.cells.data()];
  };
  for (const Point& point : points) {
    is_best(point) = std::none_of(points.begin(), points.end(),
                                  [&](const Point& other) { return other.beats(point); });
  }
  const Point& baseline = points.front();
  const Point* choice = &*std::min_element(points.begin(), points.end(), [&](auto& a, auto& b) {
    return std::pair(!is_best(a), a.cost()) < std::pair(!is_best(b), b.cost());
  });
  if (is_best(baseline) && !choice->time.is_below(baseline.time) &&
      !choice->memory.is_below(baseline.memory)) {
    choice = &baseline;
  }
  // Being alike within noise is not transitive, so cells can beat each other in a ring.
  is_best(*choice) = true;
  judgement.baseline = baseline.cell;
  judgement.choice = choice->cell;
  judgement.conclusion = conclude(comparison, points, *choice);
  return judgement;
}

}  // namespace cowherd::compare
