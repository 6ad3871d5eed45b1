// The descriptor of a run of pages. It lies in other OS pages than the ones it describes, which
// hold object bytes and nothing else.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "allocator/bitmap.h"
#include "allocator/os/memory.h"

namespace cowherd {

class Bin;
struct Segment;

enum class SpanState : uint8_t {
  kSpare,  ///< The descriptor describes nothing.
  kClean,  ///< Free, and not resident.
  kDirty,  ///< Free, and perhaps resident.
  kInUse,  ///< Cut into slots of one size. A large object is a span with one slot.
};

/// For sealing, a span is divided into at most 64 parts of whole OS pages, one bit each.
inline constexpr uint64_t kAllParts = ~uint64_t{0};

/// A client may derive from it to add fields, which are zero when the span is allocated. What a
/// lookup reads comes last, to share a cache line with them.
struct Span {
  static constexpr int kReciprocalShift = 46;

  Span* next;
  Span** link;  ///< What points here, or null when the span is on no list.
  Segment* segment;
  Bin* bin;  ///< The client's to set; null for a large object.
  size_t bytes;
  /// The parts whose holes may be filled. A fork clears it, perhaps while a thread that has taken
  /// the span looks for slots without a lock.
  std::atomic<uint64_t> open_parts;
  uint32_t slot_count;
  uint32_t used;  ///< The number of allocated slots; the client keeps it.
  SpanState state;
  uint8_t list;  ///< Which of its bin's lists the span is on.
  bool zeroed;   ///< Whether the pages read as zero when the span was allocated.

  alignas(8) uintptr_t start;
  size_t extent;  ///< The bytes that slots cover. Zero unless the span is in use.
  size_t slot_size;
  uint64_t reciprocal;
  uint64_t* bits;  ///< Which slots are allocated. A client's own bitmaps are its further planes.

  [[nodiscard]] uintptr_t end() const { return start + bytes; }
  [[nodiscard]] bool holds(uintptr_t address) const { return address - start < extent; }
  [[nodiscard]] SlotIndex slot_of(uintptr_t address) const {
    return (address - start) * reciprocal >> kReciprocalShift;
  }
  [[nodiscard]] uintptr_t address_of(SlotIndex slot) const { return start + slot * slot_size; }
  [[nodiscard]] SlotBitmap allocated() const { return {bits, slot_count}; }
  [[nodiscard]] bool sealed() const { return open() != kAllParts; }
  [[nodiscard]] uint64_t open() const { return open_parts.load(std::memory_order_relaxed); }

  [[nodiscard]] size_t part_size() const { return align_up(bytes / 64 + 1, os::page_size()); }
  /// The slots that have any byte in the `length` bytes at `offset`.
  [[nodiscard]] SlotRange slots_overlapping(size_t offset, size_t length) const {
    if (offset >= extent) return {};
    return {slot_of(start + offset), slot_of(start + std::min(offset + length, extent) - 1) + 1};
  }

  /// The first run of free slots at or after `from` that may be filled, cut to `longest`.
  [[nodiscard]] SlotRange next_free_run(SlotIndex from, size_t longest) const {
    if (sealed()) [[unlikely]] {
      return next_open_run(from, longest);
    }
    return allocated().next_clear_run({from, slot_count}, longest);
  }

  /// Gives the OS those of its pages that hold no allocated slot.
  void purge_holes() const;
  void verify() const;

 private:
  [[nodiscard]] SlotRange next_open_run(SlotIndex from, size_t longest) const;
};

static_assert(offsetof(Span, start) == 64 && sizeof(Span) == 104);

/// An intrusive list that is valid when zeroed. It must not move while it holds a span.
class SpanList {
 public:
  [[nodiscard]] Span* first() const { return first_; }

  void push(Span& span) {
    span.next = first_;
    span.link = &first_;
    if (first_ != nullptr) first_->link = &span.next;
    first_ = &span;
  }
  static void remove(Span& span) {
    *span.link = span.next;
    if (span.next != nullptr) span.next->link = span.link;
    span.link = nullptr;
  }

 private:
  Span* first_ = nullptr;
};

}  // namespace cowherd
