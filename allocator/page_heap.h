// Cuts segments into spans, joins freed ones, and returns their pages to the OS.
#pragma once

#include "allocator/free_runs.h"
#include "allocator/page_map.h"
#include "allocator/segments.h"
#include "allocator/side_pool.h"
#include "allocator/span_pool.h"

namespace cowherd {

struct PageHeapOptions {
  PageSource source = PageSource::kMmap;
  size_t descriptor_bytes = sizeof(Span);  ///< The size of the client's kind of span.
  size_t bitmap_planes = 1;                ///< Bitmaps per span, counting `allocated`.
  /// Told of each run that is no longer resident, so that side tables for it can go too.
  void (*on_purged)(uintptr_t start, size_t bytes) = nullptr;
};

/// Not thread-safe: its client holds a lock. When memory cannot be had, a call returns null and
/// the heap goes on working.
class PageHeap {
 public:
  /// Larger requests are refused at once.
  static constexpr size_t kLargestRequest = size_t{1} << 46;

  PageHeap(PageMap& map, const PageHeapOptions& options);

  /// An open span of free slots of one size class.
  [[nodiscard]] Span* allocate_slots(SizeClass size_class);
  /// A span with one free slot of `bytes`, at a multiple of `alignment`, a power of two.
  [[nodiscard]] Span* allocate_large(size_t bytes, size_t alignment = 1);
  /// Tries to have a dirty run of these whole pages ready, by adding its neighbours to a short one.
  /// For a large object that need not be zero: it then faults in fewer pages.
  void gather_dirty(size_t bytes);
  /// Changes the length of a large span where it lies. False when what follows it is in the way.
  [[nodiscard]] bool resize_large(Span& span, size_t bytes);
  /// The span is on no list, and the client's further bitmaps are clear.
  void release(Span& span);

  /// Returns free pages to the OS until at most `keep` bytes of them are resident, or `most` bytes
  /// have gone back. A segment with nothing left in it goes back to the source.
  void trim(size_t keep, size_t most = SIZE_MAX);
  /// For a plane that is clear in every span.
  void purge_bitmap_plane(size_t plane) { bitmaps_.purge_plane(plane); }

  /// Gives the OS the room of released spans' bitmaps. Nothing may be reading the others.
  void repack_bitmaps();

  [[nodiscard]] SpanPool::Cursor spans() const { return SpanPool::Cursor(descriptors_); }
  template <typename Visit>
  void for_each_span(Visit visit) const {
    for (auto cursor = spans(); Span* span = cursor.next();) visit(*span);
  }

  [[nodiscard]] const Segments& segments() const { return segments_; }
  [[nodiscard]] size_t page_size() const { return map_.page_size(); }
  [[nodiscard]] size_t used_bytes() const { return used_bytes_; }
  /// Those of the used bytes that are in spans of one slot.
  [[nodiscard]] size_t large_bytes() const { return large_bytes_; }
  /// Free, and perhaps resident: allocating these does not grow the process.
  [[nodiscard]] size_t dirty_bytes() const { return dirty_.bytes(); }

  /// Every span's `used` must be up to date.
  void verify() const;

 private:
  Span* allocate(size_t bytes, size_t alignment, size_t slot_size, size_t slot_count);
  Span* take_run(size_t bytes, size_t alignment);
  [[nodiscard]] Span* free_run_at(const Segment& segment, uintptr_t address) const;
  /// Where the free runs that follow a span end. The search stops once it is past `enough`.
  [[nodiscard]] uintptr_t free_until(const Span& span, uintptr_t enough) const;
  void extend(Span& span, uintptr_t end);
  void claim(Span& span, uintptr_t from);
  Span* grow(size_t bytes, size_t alignment);
  Span& split(Span& run, size_t front_bytes);
  void list(Span& run);
  Span& join_neighbours(Span& run);
  FreeRuns& runs_like(const Span& run) { return run.state == SpanState::kDirty ? dirty_ : clean_; }

  PageMap& map_;
  void (*on_purged_)(uintptr_t start, size_t bytes);
  Segments segments_;
  SpanPool descriptors_;
  SidePool bitmaps_;
  // Only runs in the same state are joined, so that each is known to be zero or not.
  FreeRuns dirty_;
  FreeRuns clean_;
  size_t used_bytes_ = 0;
  size_t large_bytes_ = 0;
};

}  // namespace cowherd
