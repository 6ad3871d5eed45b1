/* All that the collector and the profiler's shim know of each other. The collector looks for the
 * function below by name when it makes a heap, so neither links to the other. Any change to this
 * file changes the version in that name, and then an older partner is simply not found. */
#ifndef COWHERD_PROFILER_HOOKS_H
#define COWHERD_PROFILER_HOOKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One stream of allocations, such as a thread's objects of one type and size. Each has a countdown
 * of its own, so a sample that is due in one never falls on another. */
typedef struct cowherd_stream {
  const char* type;
  int64_t bytes_until_sample; /* The profiler's. Starts at 0, and may be set to 0 at any time. */
} cowherd_stream;

typedef enum cowherd_collection {
  COWHERD_MINOR_COLLECTION,
  COWHERD_MAJOR_COLLECTION,
  COWHERD_COMPACTION
} cowherd_collection;

/* Any thread may call these, with any lock held. None calls malloc or the collector. */
typedef struct cowherd_profiler_hooks {
  /* The caller is being given the first of `count` free slots in a row. Returns how many of them,
   * at least that one, the stream may allocate before it asks again. */
  size_t (*allocating)(cowherd_stream* stream, uintptr_t first, size_t slot_bytes, size_t count);
  /* For each bit i of `slots`, the object in slot i from `first` is dead, and still whole. */
  void (*freeing)(uintptr_t first, size_t slot_bytes, uint64_t slots);
  void (*moved)(uintptr_t from, uintptr_t to, size_t bytes);
  void (*collected)(cowherd_collection collection);
  /* For a signal handler that would stop its thread. If true, the thread holds a lock that the
   * other hooks need: the handler must return, and the signal will be raised again. */
  bool (*puts_off)(int signal_number);
} cowherd_profiler_hooks;

/* Null when this process is not being profiled. */
const cowherd_profiler_hooks* cowherd_profiler_hooks_v1(void);
#define COWHERD_PROFILER_HOOKS_SYMBOL "cowherd_profiler_hooks_v1"

#ifdef __cplusplus
}
#endif

#endif
