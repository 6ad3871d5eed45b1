// Captures as JSON text and as files. Every failure is an Error that names the cause.
#pragma once

#include <string>
#include <string_view>

#include "tools/capture/capture.h"

namespace cowherd {

inline constexpr size_t kLargestCapture = size_t{512} << 20;
inline constexpr int kDeepestCapture = 32;

[[nodiscard]] std::string capture_to_json(const Capture& capture);

/// Every index in the result is in range, so that views need not check.
[[nodiscard]] Capture capture_from_json(std::string_view text);

/// Replaces the file atomically with one that only its owner can read.
void write_capture(const Capture& capture, const std::string& path);

/// `-` is standard input.
[[nodiscard]] Capture read_capture(const std::string& path);

}  // namespace cowherd
