// cowherd's own collector. It allocates inline from runs of free slots, so the shim does not see
// each object: it ends a run just before the next one that it wants to see.

#include <algorithm>
#include <bit>
#include <utility>

#include "allocator/profiler_hooks.h"
#include "preload/adapters/adapters.h"
#include "preload/channel.h"
#include "preload/startup.h"

namespace cowherd::preload::adapters {
namespace {

/// Of `count` slots, how many come before the first that overlaps a selected page.
size_t slots_before_selected_page(uintptr_t first, size_t slot_bytes, size_t count) {
  const int shift = recorder::page_shift;
  for (uint64_t page = first >> shift; page << shift < first + count * slot_bytes; ++page) {
    if (is_selected(page)) return (std::max(first, page << shift) - first) / slot_bytes;
  }
  return count;
}

size_t allocating(cowherd_stream* stream, uintptr_t first, size_t slot_bytes, size_t count) {
  if (!channel::is_open()) return count;
  int64_t& countdown = stream->bytes_until_sample;
  recorder::record_in_stream(countdown, {first, slot_bytes}, COWHERD_CALLER, stream->type);
  if (count == 1 || countdown <= 0 || slot_bytes >= kExactBytes) return 1;
  const size_t unseen = slots_before_selected_page(
      first + slot_bytes, slot_bytes, std::min<size_t>(count - 1, (countdown - 1) / slot_bytes));
  countdown -= static_cast<int64_t>(unseen * slot_bytes);
  return 1 + unseen;
}

void freeing(uintptr_t first, size_t slot_bytes, uint64_t slots) {
  const uintptr_t lowest = first + std::countr_zero(slots) * slot_bytes;
  const uintptr_t highest = first + (std::bit_width(slots) - 1) * slot_bytes;
  recorder::recorded_objects().for_each_near(lowest, highest, [&](uintptr_t object) {
    if (object < lowest || object > highest) return;
    if ((slots >> (object - first) / slot_bytes & 1) == 0) return;
    recorder::record_release(Level::kObject, {object, slot_bytes});
  });
}

void moved(uintptr_t from, uintptr_t to, size_t bytes) {
  recorder::record_move(Level::kObject, {from, bytes}, to);
}

void collected(cowherd_collection collection) {
  record_event(collection == COWHERD_MINOR_COLLECTION   ? TimelineEvent::kMinorCollection
               : collection == COWHERD_MAJOR_COLLECTION ? TimelineEvent::kMajorCollection
                                                        : TimelineEvent::kCompaction);
}

constexpr cowherd_profiler_hooks kHooks{allocating, freeing, moved, collected, channel::puts_off};

}  // namespace

extern "C" COWHERD_HOOK const cowherd_profiler_hooks* cowherd_profiler_hooks_v1() {
  // A library's constructor may make a heap before the shim's has run.
  if (start_recording()) start_if_safe(COWHERD_CALLER);
  return are_started() ? &kHooks : nullptr;
}

}  // namespace cowherd::preload::adapters
