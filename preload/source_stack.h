// The frames that an interpreter adds to a sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "preload/records.h"

namespace cowherd::preload {

/// Copies the names, so they need last only for the call. Innermost frames come first.
class SourceStack {
 public:
  explicit SourceStack(std::span<std::byte> room) : room_(room) {}

  /// False once there is no room, when the walk may as well end.
  bool add(SourceLanguage language, std::string_view function, std::string_view file,
           uint32_t line) {
    const SourceFrameHeader header{line, language,
                                   static_cast<uint8_t>(std::min<size_t>(function.size(), 255)),
                                   static_cast<uint16_t>(std::min<size_t>(file.size(), 1024))};
    if (used_ + sizeof header + header.function_bytes + header.file_bytes > room_.size()) {
      return false;
    }
    append(&header, sizeof header);
    append(function.data(), header.function_bytes);
    append(file.data() + file.size() - header.file_bytes, header.file_bytes);
    return true;
  }

  /// Pads the frames to whole words, and returns the bytes that they then take.
  size_t finish() {
    while (used_ % sizeof(uint64_t) != 0) room_[used_++] = {};
    return used_;
  }

 private:
  void append(const void* bytes, size_t count) {
    std::copy_n(static_cast<const std::byte*>(bytes), count, room_.data() + used_);
    used_ += count;
  }

  std::span<std::byte> room_;
  size_t used_ = 0;
};

}  // namespace cowherd::preload
