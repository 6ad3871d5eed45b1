// Why the duplicates exist and who made them, found while their processes are still alive.
#pragma once

#include <array>
#include <map>

#include "tools/analyse/duplicates.h"

namespace cowherd::analyse {

/// Weighted bytes on the selected pages. Only their ratios mean anything.
struct Evidence {
  std::array<double, kCauses.size()> by_cause{};
  double written = 0;
  double changed = 0;

  [[nodiscard]] double total() const;
  /// Shares `bytes` out so that they add up exactly. Without evidence, all are unknown.
  [[nodiscard]] Causes split(uint64_t bytes) const;
};

/// The moment at which the family had the most duplicates.
struct Peak {
  uint64_t bytes = 0;
  std::vector<Duplicates::Share> shares;
  Evidence family;
  double parent_wrote = 0;  ///< In the units of `family`.
  double children_wrote = 0;
  std::map<Owner, Evidence> by_owner;
  std::map<StackId, uint64_t> faults_by_writer;  ///< The sampled faults on duplicated pages.
};

[[nodiscard]] Peak explain(Duplicates duplicates, Members family, Sampling sampling);

}  // namespace cowherd::analyse
