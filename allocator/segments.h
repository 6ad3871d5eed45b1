// Segments: the aligned stretches of address space that a heap takes from its page source.
#pragma once

#include <cstddef>
#include <cstdint>

#include "allocator/side_pool.h"
#include "allocator/size_class.h"

namespace cowherd {

enum class PageSource : uint8_t {
  kMmap,
  kMalloc,  ///< The host's posix_memalign, for hosts that account all memory in one malloc.
};

/// Every segment starts and ends on a multiple of this.
inline constexpr size_t kSegmentAlignment = kMaxPageSize;

struct Segment {
  Segment* next;
  Segment** link;
  uintptr_t start;
  size_t bytes;

  [[nodiscard]] uintptr_t end() const { return start + bytes; }
};

class Segments {
 public:
  explicit Segments(PageSource source) : source_(source) {}
  Segments(const Segments&) = delete;
  Segments& operator=(const Segments&) = delete;
  ~Segments();

  /// Null when the source has no more.
  [[nodiscard]] Segment* add(size_t bytes, size_t alignment);
  void remove(Segment& segment);

  [[nodiscard]] const Segment* first() const { return first_; }
  [[nodiscard]] size_t total_bytes() const { return total_bytes_; }
  /// Whether new and purged pages read as zero. A foreign malloc promises neither.
  [[nodiscard]] bool give_zeroes() const { return source_ == PageSource::kMmap; }

 private:
  PageSource source_;
  SidePool records_;
  Segment* first_ = nullptr;
  size_t total_bytes_ = 0;
};

}  // namespace cowherd
