// Tells real differences from noise, and picks the best trade-offs between time and memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/compare/comparison.h"

namespace cowherd::compare {

/// Fewer runs than this say nothing about noise.
inline constexpr size_t kFewestRuns = 3;

/// One quantity over the runs of a cell.
class Series {
 public:
  Series(const Cell& cell, double (*quantity)(const Trial&));

  // These need at least one run.
  [[nodiscard]] double least() const { return values_.front(); }
  [[nodiscard]] double most() const { return values_.back(); }
  [[nodiscard]] double median() const;
  /// Half the distance from the least to the most, as a fraction of the median.
  [[nodiscard]] double spread() const;

  /// Whether the medians are more than 2% apart and, given enough runs, a Mann-Whitney test at 95%
  /// tells the two apart.
  [[nodiscard]] bool differs_from(const Series& other) const;
  [[nodiscard]] bool is_below(const Series& other) const {
    return median() < other.median() && differs_from(other);
  }

 private:
  std::vector<double> values_;  ///< Sorted.
};

[[nodiscard]] Series time_of(const Cell& cell);
[[nodiscard]] Series memory_of(const Cell& cell);

struct Judgement {
  /// The first measured cell, against which the others are shown; null when there is none.
  const Cell* baseline = nullptr;
  const Cell* choice = nullptr;
  /// For each cell: no other is better in time or memory without being worse in the other.
  std::vector<bool> is_best;
  std::string conclusion;
};

/// Of the best trade-offs it chooses the least time x memory, but keeps the baseline on a tie.
[[nodiscard]] Judgement judge(const Comparison& comparison);

}  // namespace cowherd::compare
