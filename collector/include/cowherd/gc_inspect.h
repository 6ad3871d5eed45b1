/* Looking inside a heap, under the names that Ruby uses. <cowherd/gc.h> includes this file. */
#include <cowherd/gc.h>

#ifndef COWHERD_GC_INSPECT_H
#define COWHERD_GC_INSPECT_H

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A dead object counts as live until it is swept. */
typedef struct cow_stats {
  uint64_t count; /* Minor and major collections; a compaction is a major one. */
  uint64_t minor_gc_count;
  uint64_t major_gc_count;
  uint64_t compact_count;
  uint64_t time; /* This and the next two are in milliseconds. */
  uint64_t marking_time;
  uint64_t sweeping_time;
  uint64_t time_ns;
  uint64_t max_pause_ns;
  uint64_t heap_page_size;
  uint64_t heap_allocated_pages; /* The pages that hold slots. */
  uint64_t heap_bytes;           /* Those, and the empty pages not yet given back to the OS. */
  uint64_t heap_live_bytes;
  uint64_t heap_capacity; /* The live bytes at which the next major collection starts. */
  uint64_t heap_available_slots;
  uint64_t heap_live_slots;
  uint64_t heap_free_slots;
  uint64_t total_allocated_objects;
  uint64_t total_freed_objects;
  uint64_t total_moved_objects;
  uint64_t old_objects;
  uint64_t old_objects_limit;
  uint64_t malloc_increase_bytes;
  uint64_t malloc_increase_bytes_limit;
} cow_stats;

/* Stops no thread, and so misses up to a page per type and size of what others just allocated. */
COW_API cow_stats cow_heap_stats(cow_heap* heap);

typedef struct cow_type_counts {
  const char* name;
  size_t pages;
  size_t total_slots;
  size_t free_slots;
  size_t live_slots;
  size_t live_bytes;
} cow_type_counts;

/* Fills counts[type] for each type below `capacity`, and counts[0] with the sum over all types.
 * Returns the capacity that would hold every type. */
COW_API size_t cow_count_objects(cow_thread* thread, cow_type_counts* counts, size_t capacity);

enum { COW_OLD_AGE = 3 };

typedef struct cow_object_info {
  void* start;
  size_t slot_size;
  cow_type type;
  unsigned age; /* The collections that it has survived, up to COW_OLD_AGE. */
  bool old;
  bool marked;     /* By the major collection under way. */
  bool remembered; /* The next minor collection will look at it, or at a part of it. */
  bool pinned;     /* By cow_pin. */
  bool wb_protected;
} cow_object_info;

/* False when `address` is not within an allocated object. */
COW_API bool cow_object_inspect(cow_thread* thread, const void* address, cow_object_info* info);

typedef struct cow_profile_row {
  uint64_t index;
  cow_collection collection;
  uint64_t invoke_time_ns; /* Since the heap was created. */
  uint64_t use_size;       /* Live bytes afterwards. */
  uint64_t total_size;
  uint64_t total_objects;
  uint64_t gc_time_ns;
} cow_profile_row;

/* Turning the profiler on forgets its earlier rows. */
COW_API void cow_profiler_enable(cow_heap* heap, bool enabled);
/* Copies up to `capacity` rows, oldest first, and returns how many there are. */
COW_API size_t cow_profiler_rows(cow_heap* heap, cow_profile_row* rows, size_t capacity);
COW_API void cow_profiler_report(cow_heap* heap, FILE* out);

typedef enum cow_event {
  COW_EVENT_ENTER, /* A pause begins. */
  COW_EVENT_START, /* A collection begins. */
  COW_EVENT_END_MARK,
  COW_EVENT_END_SWEEP,
  COW_EVENT_EXIT /* The pause ends. */
} cow_event;

/* Runs with the heap locked, so it must not call the collector or fork. `collection` is 0 for the
 * events of a pause. */
typedef void (*cow_hook)(cow_event event, cow_collection collection, void* data);
COW_API bool cow_hook_add(cow_heap* heap, cow_hook hook, void* data);
COW_API void cow_hook_remove(cow_heap* heap, cow_hook hook, void* data);

/* Writes the roots and objects as Ruby's ObjectSpace.dump_all does. False if writing failed. */
COW_API bool cow_heap_dump(cow_thread* thread, FILE* out);
/* Checks every structure and reference, and aborts with a message if one is wrong. */
COW_API void cow_heap_verify(cow_thread* thread);

#ifdef __cplusplus
}
#endif

#endif
