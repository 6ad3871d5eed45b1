#include "collector/statistics.h"

#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "collector/heap.h"
#include "collector/watch.h"

using namespace cowherd;
using namespace cowherd::gc;

namespace {

constexpr uint64_t kNsPerMs = 1'000'000;

/// Calls `visit(name, field, value)` for each statistic.
template <typename Visit>
void for_each_statistic(Heap& heap, Visit visit) {
  const os::Locked locked(heap.lock());
  if (Mutator* self = heap.this_thread()) self->retire(heap.space());
  const Journal::Totals& totals = heap.collector().journal().totals();
  const Policy& policy = heap.collector().policy();
  const Census& census = heap.space().census();
  const PageHeap& pages = heap.space().pages();
#define STATISTIC(name, value) visit(#name, &cow_stats::name, value)
  STATISTIC(count, totals.minor_count + totals.major_count);
  STATISTIC(minor_gc_count, totals.minor_count);
  STATISTIC(major_gc_count, totals.major_count);
  STATISTIC(compact_count, totals.compact_count);
  STATISTIC(time, (totals.marking_ns + totals.sweeping_ns) / kNsPerMs);
  STATISTIC(marking_time, totals.marking_ns / kNsPerMs);
  STATISTIC(sweeping_time, totals.sweeping_ns / kNsPerMs);
  STATISTIC(time_ns, totals.marking_ns + totals.sweeping_ns);
  STATISTIC(max_pause_ns, totals.max_pause_ns);
  STATISTIC(heap_page_size, pages.page_size());
  STATISTIC(heap_allocated_pages, pages.used_bytes() / pages.page_size());
  STATISTIC(heap_bytes, pages.used_bytes() + pages.dirty_bytes());
  STATISTIC(heap_live_bytes, census.used_bytes);
  STATISTIC(heap_capacity, policy.capacity());
  STATISTIC(heap_available_slots, census.available_slots);
  STATISTIC(heap_live_slots, census.used_slots);
  STATISTIC(heap_free_slots, census.available_slots - census.used_slots);
  STATISTIC(total_allocated_objects, census.total_allocated);
  STATISTIC(total_freed_objects, census.total_freed);
  STATISTIC(total_moved_objects, totals.moved_objects);
  STATISTIC(old_objects, census.old_slots);
  STATISTIC(old_objects_limit, policy.old_limit());
  STATISTIC(malloc_increase_bytes, policy.malloc_increase());
  STATISTIC(malloc_increase_bytes_limit, policy.malloc_limit());
#undef STATISTIC
}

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

cow_stats cow_heap_stats(cow_heap* heap) {
  cow_stats stats{};
  for_each_statistic(heap_of(heap), [&](const char*, uint64_t cow_stats::*field, uint64_t value) {
    stats.*field = value;
  });
  return stats;
}

void cowherd::gc::append_to_stats_file(Heap& heap) {
  const char* path = heap.settings().stats_file;
  if (path == nullptr) return;
  // The line is shorter than stdio's buffer, so it is appended whole however many processes write.
  FILE* file = std::fopen(path, "ae");
  if (file != nullptr) {
    std::fprintf(file, "{\"pid\":%d", getpid());
    for_each_statistic(heap, [&](const char* name, uint64_t cow_stats::*, uint64_t value) {
      std::fprintf(file, ",\"%s\":%" PRIu64, name, value);
    });
    std::fputs("}\n", file);
  }
  if (file == nullptr || std::fclose(file) != 0) {
    std::fprintf(stderr, "cowherd: cannot write statistics to %s: %s\n", path,
                 std::strerror(errno));
  }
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
