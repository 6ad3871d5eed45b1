#include "collector/statistics.h"

#include <cinttypes>
#include <cstdio>

#include "collector/heap.h"
#include "collector/watch.h"

using namespace cowherd;
using namespace cowherd::gc;

namespace {

void add_block(cow_type_counts& counts, const Block& block, size_t page_size) {
  counts.pages += block.bytes / page_size;
  counts.total_slots += block.slot_count;
  counts.free_slots += block.slot_count - block.used;
  counts.live_slots += block.used;
  counts.live_bytes += block.used * block.slot_size;
}

const char* name_of(cow_collection collection) {
  if (collection == COW_MINOR) return "minor";
  if (collection == COW_COMPACT) return "compact";
  return (collection & COW_INCREMENTAL) != 0 ? "incremental" : "major";
}

}  // namespace

cow_stats cow_heap_stats(cow_heap* handle) {
  Heap& heap = heap_of(handle);
  const os::Locked locked(heap.lock());
  if (Mutator* self = heap.this_thread()) self->retire(heap.space());
  return take_stats(heap.collector(), heap.space());
}

void cowherd::gc::append_to_stats_file(Heap& heap) {
  if (heap.stats_file().wanted()) heap.stats_file().append(cow_heap_stats(&heap));
}

size_t cow_count_objects(cow_thread* thread, cow_type_counts* counts, size_t capacity) {
  Space& space = mutator_of(thread).heap.space();
  size_t limit = 0;
  mutator_of(thread).heap.inspect(mutator_of(thread), [&] {
    limit = space.types().limit();
    for (cow_type type = 0; type < std::min(capacity, limit); ++type) {
      counts[type] = {};
      counts[type].name = type == 0 ? "TOTAL" : space.types()[type].name;
    }
    space.for_each_block([&](const Block& block) {
      if (capacity != 0) add_block(counts[0], block, space.pages().page_size());
      if (block.type < capacity) add_block(counts[block.type], block, space.pages().page_size());
    });
  });
  return limit;
}

bool cow_object_inspect(cow_thread* thread, const void* address, cow_object_info* info) {
  Heap& heap = mutator_of(thread).heap;
  bool found = false;
  heap.inspect(mutator_of(thread), [&] {
    if (Block* block = heap.space().find(address_of(address)))
      heap.space().sweep_if_waiting(*block);
    const Slot object = heap.space().slot_at(address_of(address));
    found = object.allocated();
    if (!found) return;
    const Block& block = *object.block;
    const unsigned age = block.age(object.index);
    const bool no_barriers = heap.space().type_of(block).no_barriers;
    const bool stored_to = block.watches && age != 0 &&
                           watch::has_gap(object.address(), object.address() + block.slot_size);
    *info = {.start = field_at(object.address()),
             .slot_size = block.slot_size,
             .type = block.type,
             .age = age,
             .old = age == COW_OLD_AGE,
             .marked = block.marks().test(object.index),
             .remembered = stored_to || (no_barriers && age == COW_OLD_AGE),
             .pinned = heap.roots().is_pinned(object.address()),
             .wb_protected = !no_barriers};
  });
  return found;
}

size_t cow_profiler_rows(cow_heap* heap, cow_profile_row* rows, size_t capacity) {
  const os::Locked locked(heap_of(heap).lock());
  const auto& kept = heap_of(heap).collector().journal().rows();
  std::copy_n(kept.begin(), std::min(capacity, kept.size()), rows);
  return kept.size();
}

void cow_profiler_report(cow_heap* heap, FILE* out) {
  const os::Locked locked(heap_of(heap).lock());
  const auto& rows = heap_of(heap).collector().journal().rows();
  std::fprintf(out, "GC %zu invokes.\n%5s %18s %18s %18s %15s %13s  %s\n", rows.size(), "Index",
               "Invoke Time(sec)", "Use Size(byte)", "Total Size(byte)", "Total Object",
               "GC Time(ms)", "Kind");
  for (const cow_profile_row& row : rows) {
    std::fprintf(out, "%5" PRIu64 " %18.3f %18" PRIu64 " %18" PRIu64 " %15" PRIu64 " %13.3f  %s\n",
                 row.index, static_cast<double>(row.invoke_time_ns) / 1e9, row.use_size,
                 row.total_size, row.total_objects, static_cast<double>(row.gc_time_ns) / 1e6,
                 name_of(row.collection));
  }
}
