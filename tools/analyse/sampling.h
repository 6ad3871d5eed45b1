// From samples to estimates. A block that had the chance p of being drawn stands for 1/p like it,
// which is unbiased, and gives its own variance too (Horvitz and Thompson).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "preload/records.h"
#include "tools/capture/capture.h"

namespace cowherd::analyse {

struct Sampling {
  uint64_t mean_bytes = 0;  ///< 0 when every block is recorded.

  /// That the byte sampler draws a block.
  [[nodiscard]] double chance(uint64_t size) const { return chance_at(size, 1); }
  /// That a block on a selected page gets a stack, from either draw.
  [[nodiscard]] double chance_when_selected(uint64_t size) const {
    return chance_at(size, 1 + preload::kSelectedPageBoost);
  }

 private:
  [[nodiscard]] double chance_at(uint64_t size, double draws) const {
    if (mean_bytes == 0 || size == 0 || size >= preload::kExactBytes) return 1;
    return -std::expm1(-draws * static_cast<double>(size) / static_cast<double>(mean_bytes));
  }
};

/// An estimated sum.
struct Tally {
  double value = 0;
  double variance = 0;

  /// What one sample with this `amount` adds.
  static Tally of_sample(double amount, double chance) {
    if (chance == 1) return {amount, 0};
    const double weighted = amount / chance;
    return {weighted, weighted * weighted * (1 - chance)};
  }

  Tally& operator+=(Tally other) {
    return *this = {value + other.value, variance + other.variance};
  }
  /// Takes back what += added.
  Tally& operator-=(Tally other) {
    return *this = {value - other.value, variance - other.variance};
  }

  [[nodiscard]] Estimate estimate() const {
    const auto whole = static_cast<uint64_t>(std::llround(std::max(value, 0.0)));
    const double error = whole == 0 ? 0 : 1.96 * std::sqrt(std::max(variance, 0.0));
    return {whole, static_cast<uint64_t>(std::llround(error))};
  }
};

}  // namespace cowherd::analyse
