// libgc's functions that start, steer and describe the heap.
#include <unistd.h>

#include <cstdio>

#include "collector/boehm/heap.h"

using namespace cowherd;
using namespace cowherd::gc;
using namespace cowherd::gc::boehm;

int GC_all_interior_pointers = 1;
int GC_dont_gc = 0;
uintptr_t GC_free_space_divisor = 3;
uintptr_t GC_gc_no = 0;

GC_EXPORT void GC_init() { heap(); }
GC_EXPORT int GC_is_init_called() { return the_heap.load() != nullptr ? 1 : 0; }
/// The release of libgc whose interface this is: 8.2.2.
GC_EXPORT unsigned GC_get_version() { return 0x080202; }

GC_EXPORT void GC_set_all_interior_pointers(int on) {
  GC_all_interior_pointers = on != 0 ? 1 : 0;
  // With the byte that is added, a pointer just past an object's end is still inside it.
  padding = kGranule - 1 + GC_all_interior_pointers;
}
GC_EXPORT int GC_get_all_interior_pointers() { return GC_all_interior_pointers; }
GC_EXPORT void GC_set_free_space_divisor(uintptr_t divisor) { GC_free_space_divisor = divisor; }
GC_EXPORT uintptr_t GC_get_free_space_divisor() { return GC_free_space_divisor; }

// Forks are always handled, and these are then documented to do nothing.
GC_EXPORT void GC_set_handle_fork(int /*mode*/) {}
GC_EXPORT void GC_atfork_prepare() {}
GC_EXPORT void GC_atfork_parent() {}
GC_EXPORT void GC_atfork_child() {}

GC_EXPORT void GC_gcollect() { heap().collect(false); }
GC_EXPORT void GC_gcollect_and_unmap() { heap().collect(true); }
/// No collection is ever left half done.
GC_EXPORT int GC_collect_a_little() {
  heap().collect_if_due();
  return 0;
}

GC_EXPORT void GC_disable() {
  const os::Locked locked(heap().lock());
  ++GC_dont_gc;
}
GC_EXPORT void GC_enable() {
  const os::Locked locked(heap().lock());
  if (GC_dont_gc > 0) --GC_dont_gc;
}
GC_EXPORT int GC_is_disabled() { return GC_dont_gc != 0 ? 1 : 0; }

GC_EXPORT int GC_expand_hp(size_t bytes) {
  const os::Locked locked(heap().lock());
  const size_t limit = heap().settings().heap_limit;
  const size_t most = limit != 0 ? limit : PageHeap::kLargestRequest;
  if (bytes > most || heap().usage().heap_bytes > most - bytes) return 0;
  heap().expand(bytes);
  return 1;
}
GC_EXPORT void GC_set_max_heap_size(size_t bytes) { heap().set_limit(bytes); }

GC_EXPORT void GC_set_start_callback(Callback callback) {
  const os::Locked locked(heap().lock());
  heap().on_collection_start = callback;
}
GC_EXPORT Callback GC_get_start_callback() {
  const os::Locked locked(heap().lock());
  return heap().on_collection_start;
}

GC_EXPORT void GC_alloc_lock() {
  heap().lock().lock();
  program_holds_lock = true;
}
GC_EXPORT void GC_alloc_unlock() {
  program_holds_lock = false;
  heap().lock().unlock();
}
GC_EXPORT void* GC_call_with_alloc_lock(Function function, void* data) {
  GC_alloc_lock();
  void* result = function(data);
  GC_alloc_unlock();
  return result;
}

// These take no lock, since programs call them from callbacks that hold it.
GC_EXPORT uintptr_t GC_get_gc_no() { return GC_gc_no; }
GC_EXPORT size_t GC_get_heap_size() { return heap().usage().heap_bytes; }
GC_EXPORT size_t GC_get_free_bytes() { return heap().usage().free_bytes; }
GC_EXPORT size_t GC_get_unmapped_bytes() { return heap().usage().unmapped_bytes; }
GC_EXPORT size_t GC_get_bytes_since_gc() { return heap().usage().bytes_since_collection; }
GC_EXPORT size_t GC_get_total_bytes() { return heap().usage().total_bytes; }

GC_EXPORT void GC_get_heap_usage_safe(size_t* heap_bytes, size_t* free_bytes,
                                      size_t* unmapped_bytes, size_t* bytes_since_collection,
                                      size_t* total_bytes) {
  const os::Locked locked(heap().lock());
  const Usage usage = heap().usage();
  if (heap_bytes != nullptr) *heap_bytes = usage.heap_bytes;
  if (free_bytes != nullptr) *free_bytes = usage.free_bytes;
  if (unmapped_bytes != nullptr) *unmapped_bytes = usage.unmapped_bytes;
  if (bytes_since_collection != nullptr) *bytes_since_collection = usage.bytes_since_collection;
  if (total_bytes != nullptr) *total_bytes = usage.total_bytes;
}

GC_EXPORT void GC_dump() {
  const os::Locked locked(heap().lock());
  const Space& space = heap().space();
  dprintf(STDERR_FILENO, "After %lu collections:\n%-18s %-22s %10s %6s %6s\n", GC_gc_no, "Block",
          "Kind", "Slot size", "Slots", "Used");
  space.for_each_block([&](const Block& block) {
    dprintf(STDERR_FILENO, "%#-18lx %-22s %10zu %6u %6zu\n", block.start, space.type_of(block).name,
            block.slot_size, block.slot_count, block.allocated().count());
  });
}
