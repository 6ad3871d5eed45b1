#include "allocator/page_heap.h"

#include <algorithm>

namespace cowherd {
namespace {

// Segments grow with the heap: a small one reserves little, and a large one has few mappings.
constexpr size_t kSmallSegment = 4 * kMiB;
constexpr size_t kLargeSegment = 32 * kMiB;
constexpr size_t kLargestSegment = 512 * kMiB;
constexpr size_t kLargeObjectsPerSegment = 16;

size_t bitmap_bytes(size_t slots) { return words_for(slots) * sizeof(uint64_t); }

}  // namespace

PageHeap::PageHeap(PageMap& map, const PageHeapOptions& options)
    : map_(map),
      on_purged_(options.on_purged),
      segments_(options.source),
      descriptors_(options.descriptor_bytes),
      bitmaps_(options.bitmap_planes) {}

Span* PageHeap::allocate_slots(SizeClass size_class) {
  const size_t slot_size = slot_size_of(size_class);
  const size_t bytes = span_bytes_for(slot_size, page_size());
  return allocate(bytes, page_size(), slot_size, bytes / slot_size);
}

Span* PageHeap::allocate_large(size_t bytes, size_t alignment) {
  if (bytes > kLargestRequest || alignment > kLargestRequest) return nullptr;
  return allocate(align_up(bytes, page_size()), std::max(alignment, page_size()), bytes, 1);
}

Span* PageHeap::allocate(size_t bytes, size_t alignment, size_t slot_size, size_t slot_count) {
  void* bits = bitmaps_.allocate(bitmap_bytes(slot_count));
  if (bits == nullptr) return nullptr;
  Span* span = take_run(bytes, alignment);
  if (span == nullptr) {
    bitmaps_.release(bits, bitmap_bytes(slot_count));
    return nullptr;
  }
  descriptors_.clear_client_fields(*span);
  span->bin = nullptr;
  span->open_parts.store(kAllParts, std::memory_order_relaxed);
  span->slot_count = slot_count;
  span->used = 0;
  span->zeroed = span->state == SpanState::kClean && segments_.give_zeroes();
  span->state = SpanState::kInUse;
  span->extent = slot_count * slot_size;
  span->slot_size = slot_size;
  span->reciprocal = slot_count == 1 ? 0 : (uint64_t{1} << Span::kReciprocalShift) / slot_size + 1;
  span->bits = static_cast<uint64_t*>(bits);
  claim(*span, span->start);
  used_bytes_ += bytes;
  if (slot_count == 1) large_bytes_ += bytes;
  return span;
}

bool PageHeap::resize_large(Span& span, size_t bytes) {
  if (bytes > kLargestRequest) return false;
  const size_t old_bytes = span.bytes;
  const uintptr_t end = span.start + align_up(bytes, page_size());
  if (end >= span.end()) {
    if (free_until(span, end) < end) return false;
    extend(span, end);
    claim(span, span.start + old_bytes);
  } else {
    if (!descriptors_.reserve(1)) return false;
    Span& tail = descriptors_.take();
    tail.segment = span.segment;
    tail.start = end;
    tail.bytes = span.end() - end;
    tail.state = SpanState::kDirty;
    span.bytes -= tail.bytes;
    list(join_neighbours(tail));
  }
  span.extent = span.slot_size = bytes;
  used_bytes_ += span.bytes - old_bytes;
  large_bytes_ += span.bytes - old_bytes;
  return true;
}

uintptr_t PageHeap::free_until(const Span& span, uintptr_t enough) const {
  uintptr_t end = span.end();
  while (end < enough) {
    const Span* run = free_run_at(*span.segment, end);
    if (run == nullptr) break;
    end = run->end();
  }
  return end;
}

/// Adds the free pages that follow a span to it, up to `end`.
void PageHeap::extend(Span& span, uintptr_t end) {
  while (span.end() < end) {
    Span& run = *map_.entry(span.end());
    runs_like(run).remove(run);
    const size_t taken = std::min(run.bytes, end - run.start);
    span.bytes += taken;
    run.start += taken;
    run.bytes -= taken;
    run.bytes != 0 ? list(run) : descriptors_.give_back(run);
  }
}

void PageHeap::claim(Span& span, uintptr_t from) {
  for (uintptr_t page = from; page < span.end(); page += page_size()) map_.entry(page) = &span;
}

void PageHeap::gather_dirty(size_t bytes) {
  if (dirty_.find(bytes) != nullptr) return;
  Span* first = nullptr;
  const auto has_room_around = [&](Span& run) {
    const uintptr_t end = free_until(run, run.start + bytes);
    first = &run;
    while (first != nullptr && end - first->start < bytes) {
      first = free_run_at(*run.segment, first->start - 1);
    }
    return first != nullptr;
  };
  if (dirty_.longest(has_room_around) == nullptr) return;
  runs_like(*first).remove(*first);
  extend(*first, first->start + bytes);
  first->state = SpanState::kDirty;
  list(join_neighbours(*first));
}

Span* PageHeap::take_run(size_t bytes, size_t alignment) {
  if (!descriptors_.reserve(3)) return nullptr;  // A new segment, and a remainder at either end.
  const size_t padded = bytes + alignment - page_size();
  Span* run = dirty_.find(padded);
  if (run == nullptr) run = clean_.find(padded);
  if (run == nullptr) run = grow(bytes, alignment);
  if (run == nullptr) {
    // Purging joins dirty runs to clean ones, and frees address space for a new segment.
    trim(0);
    run = clean_.find(padded);
    if (run == nullptr) run = grow(bytes, alignment);
    if (run == nullptr) return nullptr;
  }
  runs_like(*run).remove(*run);
  if (const size_t before = align_up(run->start, alignment) - run->start; before != 0) {
    list(split(*run, before));
  }
  if (run->bytes == bytes) return run;
  Span& front = split(*run, bytes);
  list(*run);
  return &front;
}

Span* PageHeap::grow(size_t bytes, size_t alignment) {
  alignment = std::max(alignment, kSegmentAlignment);
  const size_t needed = align_up(bytes, kSegmentAlignment);
  // Large objects share segments too, so that the room between them can join up.
  const size_t most = std::clamp(kLargeObjectsPerSegment * needed, kLargeSegment, kLargestSegment);
  const size_t half_of_heap = align_down(segments_.total_bytes() / 2, kSmallSegment);
  const size_t usual =
      std::clamp(needed > kSmallSegment ? 4 * half_of_heap : half_of_heap, kSmallSegment, most);
  Segment* segment = needed < usual ? segments_.add(usual, alignment) : nullptr;
  if (segment == nullptr) segment = segments_.add(needed, alignment);
  if (segment == nullptr) return nullptr;
  if (!map_.cover(segment->start, segment->bytes)) {
    segments_.remove(*segment);
    return nullptr;
  }
  Span& run = descriptors_.take();
  run.segment = segment;
  run.start = segment->start;
  run.bytes = segment->bytes;
  run.state = SpanState::kClean;
  list(run);
  return &run;
}

/// Cuts the front off a run that is on no list, and returns the front.
Span& PageHeap::split(Span& run, size_t front_bytes) {
  Span& front = descriptors_.take();
  front.link = nullptr;
  front.segment = run.segment;
  front.start = run.start;
  front.bytes = front_bytes;
  front.state = run.state;
  run.start += front_bytes;
  run.bytes -= front_bytes;
  return front;
}

void PageHeap::list(Span& run) {
  map_.entry(run.start) = &run;
  map_.entry(run.end() - 1) = &run;
  runs_like(run).insert(run);
}

Span* PageHeap::free_run_at(const Segment& segment, uintptr_t address) const {
  Span* run = address - segment.start < segment.bytes ? map_.entry(address) : nullptr;
  return run != nullptr && run->state != SpanState::kInUse ? run : nullptr;
}

Span& PageHeap::join_neighbours(Span& run) {
  const auto absorb = [&](uintptr_t address) {
    Span* neighbour = free_run_at(*run.segment, address);
    if (neighbour == nullptr || neighbour->state != run.state) return;
    runs_like(*neighbour).remove(*neighbour);
    run.start = std::min(run.start, neighbour->start);
    run.bytes += neighbour->bytes;
    descriptors_.give_back(*neighbour);
  };
  absorb(run.start - 1);
  absorb(run.end());
  return run;
}

void PageHeap::release(Span& span) {
  COWHERD_ASSERT(span.state == SpanState::kInUse && span.link == nullptr);
  bitmaps_.release(span.bits, bitmap_bytes(span.slot_count));
  used_bytes_ -= span.bytes;
  if (span.slot_count == 1) large_bytes_ -= span.bytes;
  span.extent = 0;
  span.state = SpanState::kDirty;
  list(join_neighbours(span));
}

void PageHeap::trim(size_t keep, size_t most) {
  keep = std::max(keep, dirty_.bytes() - std::min(most, dirty_.bytes()));
  while (dirty_.bytes() > keep) {
    Span& run = *dirty_.longest([](const Span&) { return true; });
    dirty_.remove(run);
    const size_t short_by = align_down(keep - std::min(keep, dirty_.bytes()), page_size());
    if (short_by != 0 && descriptors_.reserve(1)) list(split(run, short_by));
    if (run.bytes != run.segment->bytes &&
        !os::purge(reinterpret_cast<void*>(run.start), run.bytes)) {
      list(join_neighbours(run));
      return;
    }
    run.state = SpanState::kClean;
    join_neighbours(run);
    if (on_purged_ != nullptr) on_purged_(run.start, run.bytes);
    if (run.bytes == run.segment->bytes) {
      segments_.remove(*run.segment);
      descriptors_.give_back(run);
    } else {
      list(run);
    }
  }
}

void PageHeap::repack_bitmaps() {
  bitmaps_.repack([&](auto move) {
    for_each_span([&](Span& span) { move(span.bits, bitmap_bytes(span.slot_count)); });
  });
}

void PageHeap::verify() const {
  dirty_.verify(SpanState::kDirty);
  clean_.verify(SpanState::kClean);
  size_t used = 0;
  for (const Segment* segment = segments_.first(); segment != nullptr; segment = segment->next) {
    SpanState previous = SpanState::kInUse;
    for (uintptr_t at = segment->start; at != segment->end();) {
      const Span& span = *map_.entry(at);
      COWHERD_CHECK(span.start == at && span.segment == segment && span.end() <= segment->end());
      COWHERD_CHECK(span.bytes % page_size() == 0 && map_.entry(span.end() - 1) == &span);
      if (span.state == SpanState::kInUse) {
        span.verify();
        used += span.bytes;
      } else {
        COWHERD_CHECK(span.state != previous && span.extent == 0 && span.link != nullptr);
      }
      previous = span.state;
      at = span.end();
    }
  }
  COWHERD_CHECK(used == used_bytes_);
  COWHERD_CHECK(used + dirty_.bytes() + clean_.bytes() == segments_.total_bytes());
}

}  // namespace cowherd
