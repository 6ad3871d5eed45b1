/* The counted heap: an object is freed when its last reference goes. Counts lie in side tables, so
 * taking a reference never writes to the object's page. C11; link libcowherd-gc.
 *
 * A process has one counted heap, apart from any traced one, and its objects never move. Any thread
 * may call any function. Only the collection of cycles asks something of threads: see below. */
#ifndef COWHERD_COUNTED_H
#define COWHERD_COUNTED_H

#include <cowherd/gc.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Objects ---- */

/* Each reference that `info` describes owns one count, which is released after `finalize` has run.
 * In an object that died in a cycle, the references to other such objects are NULL by then.
 * 0, with cow_last_error() set, for a conservative type, a bad setting, or as cow_type_register. */
COW_API cow_type cow_counted_type_register(const cow_type_info* info);

/* As cow_alloc. The caller owns the object's one count. */
COW_API void* cow_counted_alloc(cow_type type, size_t bytes);

/* These take any address within an object. They pass over a value that is null, lies outside the
 * counted heap, or has any of its low three bits set. cow_retain returns its argument. */
COW_API void* cow_retain(void* object);
COW_API void cow_release(void* object);
COW_API size_t cow_reference_count(const void* object);

/* Retains `value`, stores it, and releases what the field held. */
static inline void cow_assign(void** field, void* value) {
  void* before;
  __builtin_memcpy(&before, field, sizeof before); /* The field may be any type of pointer. */
  cow_retain(value);
  __builtin_memcpy(field, &value, sizeof value);
  cow_release(before);
}

/* ---- Weak references ----
 * One keeps a dead object's slot, but not what the object held. A type's description leaves it out,
 * and its finalizer frees it. */

typedef struct cow_counted_weak cow_counted_weak;

/* These two never fail. */
COW_API cow_counted_weak* cow_counted_weak_new(void* object);
COW_API cow_counted_weak* cow_counted_weak_copy(cow_counted_weak* weak);
COW_API void cow_counted_weak_free(cow_counted_weak* weak);
/* The object, retained, or NULL if it has died. */
COW_API void* cow_counted_weak_lock(cow_counted_weak* weak);

/* ---- Cycles ----
 * They are collected whenever the heap has doubled: by allocation while the process has only ever
 * had one thread, and by cow_counted_leave.
 *
 * A program with threads that calls cow_counted_leave or cow_counted_collect must be between enter
 * and leave wherever another thread might be collecting while this one allocates, locks a weak
 * reference, or uses the reference fields of an object. To retain and release what a thread already
 * holds is always safe. A program that calls neither has no such rule, and keeps its cycles. */

/* These nest. Any number of threads may be inside at once. */
COW_API void cow_counted_enter(void);
COW_API void cow_counted_leave(void);
/* Waits until no other thread is inside, frees what only cycles keep alive, and returns how many
 * objects with references that was. Within a finalizer, it does nothing. */
COW_API size_t cow_counted_collect(void);

/* ---- The heap ---- */

/* Gives the OS every free page. fork() needs no call. */
COW_API void cow_counted_trim(void);

typedef struct cow_counted_stats {
  uint64_t live_objects; /* With the free slots that other threads have at hand. */
  uint64_t live_bytes;
  uint64_t heap_bytes; /* The pages that hold slots, and the empty ones not yet given back. */
  uint64_t collections;
  uint64_t collected_objects;
  uint64_t max_pause_ns;
} cow_counted_stats;

COW_API cow_counted_stats cow_counted_heap_stats(void);

#ifdef __cplusplus
}
#endif

#endif
