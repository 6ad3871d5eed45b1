// An arena: a page heap and its bins behind one lock. Threads are spread over the arenas, and come
// to theirs for a batch of slots at a time. A block goes back to the arena that it came from.
#pragma once

#include <span>

#include "allocator/os/mutex.h"
#include "allocator/page_heap.h"
#include "allocator/retention.h"
#include "allocator/sealing.h"

namespace cowherd::dropin {

/// A page's tag is the size class of its slots, or one of these. Slots are multiples of 16 bytes,
/// so the class of 8 bytes is free to mean "no slots".
using Tag = unsigned;
inline constexpr Tag kNoSlots = 0;
inline constexpr Tag kSealed = kSizeClasses;

/// One map for all arenas. It is open once any arena exists.
[[gnu::visibility("hidden")]] extern constinit PageMap page_map;

class Arena;

/// Descriptors of different arenas are in different pools, and each fills two cache lines.
struct alignas(64) ArenaSpan : Span {
  Arena* arena;
};

/// The span that has a slot starting at this address. Aborts if the address lies inside a slot,
/// and gives null if it lies in none.
[[nodiscard]] ArenaSpan* span_of(const void* block);

/// In bytes. Blocks in thread caches count as allocated.
struct Usage {
  size_t allocated = 0;
  size_t holes = 0;         ///< Free slots that may be filled.
  size_t sealed_holes = 0;  ///< Free slots of sealed spans.
  size_t retained = 0;      ///< Free pages that were not given back yet.
  size_t mapped = 0;
};

struct LargeRequest {
  size_t bytes;
  size_t alignment = 1;
  bool zeroed = false;
};

class Arena {
 public:
  Arena();

  /// Fills the back of `slots`, and says how much of it: none only when out of memory.
  [[nodiscard]] size_t take_slots(SizeClass size_class, std::span<void*> slots);
  /// Frees slots of any classes and arenas, taking each arena's lock once. Clobbers `slots`.
  static void release_slots(std::span<void*> slots);

  [[nodiscard]] void* take_large(const LargeRequest& request);
  [[nodiscard]] bool resize_large(Span& span, size_t bytes);
  void release_large(Span& span);

  /// Gives back pages that have been idle, unless the arena is busy.
  void tend();
  /// Gives back every OS page that holds no block. False if there can be none.
  bool trim();

  /// Takes the lock, and seals every span. `after_fork` lets the lock go.
  void before_fork();
  void after_fork(bool in_child);

  void add_usage(Usage& usage);
  void verify();

 private:
  Span* span_to_fill(SizeClass size_class);
  void populate_if_growing(const Span& span, SizeClass size_class);
  size_t release_own(std::span<void*> slots);
  void settle(Span& span);

  os::Mutex mutex_;  ///< Guards all below, the descriptors, their bitmaps and their tags.
  PageHeap pages_;
  Retention retention_;
  Sealing sealing_;
  size_t slot_bytes_ = 0;       ///< In spans of slots.
  size_t most_slot_bytes_ = 0;  ///< Since the last fork. Below it, a new span is no growth.
  std::array<uint8_t, kSizeClasses> fresh_spans_{};
  std::array<Bin, kSizeClasses> bins_{};
};

}  // namespace cowherd::dropin
