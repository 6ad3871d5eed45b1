// The spans of one size class that have both used and free slots.
#pragma once

#include <array>

#include "allocator/span.h"

namespace cowherd {

/// Fuller spans are taken first, so that sparse ones drain and go back to the OS. Spans whose
/// holes are all sealed wait apart. Valid when zeroed; not thread-safe.
class Bin {
 public:
  /// A span with a share of used slots in [i, i + 1) / kBuckets is in bucket i.
  static constexpr size_t kBuckets = 16;

  /// Lists a span, or moves it, after its `used` or its open parts changed. A full one is left on
  /// no list. An empty one is the client's to release, after `remove`.
  void file(Span& span);
  /// Does nothing to a span that is on no list.
  void remove(Span& span);

  /// Removes and returns the fullest span with a slot to fill among the buckets below `buckets`.
  [[nodiscard]] Span* take_fullest(size_t buckets = kBuckets);

  /// Each call gives another of the spans that have sealed holes, in rotation; null if none has.
  [[nodiscard]] Span* next_sealed();
  [[nodiscard]] bool has_sealed() const { return lists_[kSealed].first() != nullptr; }

  void verify() const;

 private:
  static constexpr size_t kReopened = kBuckets;  ///< Sealed, with a free slot in an open part.
  static constexpr size_t kSealed = kBuckets + 1;

  static size_t list_for(const Span& span);
  Span* take_from(size_t list);

  std::array<SpanList, kSealed + 1> lists_{};
  Span* sealed_cursor_ = nullptr;
};

}  // namespace cowherd
