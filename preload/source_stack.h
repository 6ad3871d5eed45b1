// The frames that an adapter adds to a sample.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "preload/records.h"

namespace cowherd::preload {

/// One step of a hash.
inline uint64_t mix(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word} * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

/// Innermost frames come first. Names are sent when first seen, so they need last only for the
/// call, and a frame takes one word however long they are.
class SourceStack {
 public:
  /// Longer names are cut: a function keeps its start, and a file its end.
  static constexpr size_t kLongestFunction = 256;
  static constexpr size_t kLongestFile = 1024;

  /// The result holds for the whole run.
  static SourceFrame describe(SourceLanguage language, std::string_view function,
                              std::string_view file, uint32_t line);

  /// False once there is no room, when the walk may as well end.
  bool add(SourceFrame frame) {
    if (depth_ == kDeepestSource) return false;
    frames_[depth_++] = frame;
    return true;
  }
  bool add(SourceLanguage language, std::string_view function, std::string_view file,
           uint32_t line) {
    return add(describe(language, function, file, line));
  }

  [[nodiscard]] std::span<const SourceFrame> frames() const { return {frames_, depth_}; }

 private:
  SourceFrame frames_[kDeepestSource];
  size_t depth_ = 0;
};

}  // namespace cowherd::preload
