/* The cowherd collector: mark and lazy sweep, generational, incremental and compacting, with all
 * of its metadata off the heap so that pages stay shared after fork(). C11; link libcowherd-gc.
 *
 * A function that takes a cow_thread is called by that thread, and any of them but cow_write may
 * collect. A function that takes a cow_heap may be called by any thread, and never collects. */
#ifndef COWHERD_GC_H
#define COWHERD_GC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COW_API __attribute__((visibility("default")))
#define COW_INLINE static inline __attribute__((always_inline))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cow_heap cow_heap;
typedef struct cow_thread cow_thread;
typedef struct cow_visitor cow_visitor;
typedef struct cow_weak cow_weak;
typedef struct cow_weak_table cow_weak_table;

/* ---- Heaps ---- */

typedef enum cow_switch { COW_DEFAULT, COW_ON, COW_OFF } cow_switch;
typedef enum cow_page_source {
  COW_SOURCE_DEFAULT,
  COW_SOURCE_MMAP,
  COW_SOURCE_MALLOC
} cow_page_source;

/* A field left at zero is read from the variable COWHERD_GC_<FIELD>, or else has its default. */
typedef struct cow_heap_options {
  size_t page_size; /* A power of two from 4 KiB to 1 MiB. */
  cow_page_source page_source;
  size_t initial_size;      /* The capacity is never less. */
  double growth_factor;     /* After a major collection, capacity is live bytes times this... */
  size_t growth_step;       /* ...or live bytes plus this, whichever is more. */
  size_t nursery_size;      /* Bytes allocated per thread between minor collections. */
  double old_limit_factor;  /* A major collection starts when old objects multiply by this. */
  size_t malloc_limit;      /* Bytes given to cow_account_malloc between collections. */
  size_t heap_limit;        /* Allocation fails rather than use more pages. Default: none. */
  double compact_threshold; /* Compact when this share of the pages is holes. Default: never. */
  size_t markers;           /* Threads that mark, the collecting one included. */
  cow_switch generational;  /* Off: every collection is major and immediate. */
  cow_switch incremental;
  cow_switch lazy_sweep;
  cow_switch fullest_first; /* Refill fuller pages first, so that sparse ones empty. */
  cow_switch return_pages;  /* Give empty pages back to the OS. */
  cow_switch scan_stacks;   /* Off: only registered roots and pins keep objects alive. */
  cow_switch profile;       /* Keep a row per collection. */
  const char* stats_file;   /* A line of JSON is appended when the heap or the process ends. */
  size_t stress;            /* Collect after every so many allocations. */
  cow_switch verify;        /* Abort at a missing barrier, root or traced field. */
  cow_switch move_all;      /* Every major collection moves every object that can move. */
} cow_heap_options;

/* NULL for a bad setting or for lack of memory. `options` may be NULL. */
COW_API cow_heap* cow_heap_create(const cow_heap_options* options);
/* Runs the finalizers of all objects and frees them. Other threads must have detached. */
COW_API void cow_heap_destroy(cow_heap* heap);
/* Why this thread's last cow_heap_create, cow_thread_attach or cow_type_register failed. */
COW_API const char* cow_last_error(void);

/* ---- Threads ---- */

/* Attaching twice gives the same handle, and needs two detaches. A thread that exits detaches. */
COW_API cow_thread* cow_thread_attach(cow_heap* heap);
COW_API void cow_thread_detach(cow_thread* thread);
/* A collection waits until each attached thread allocates, calls this, or is in cow_blocking. */
COW_INLINE void cow_safepoint(cow_thread* thread);
/* Returns call(data), during which other threads may collect. `call` must not use this heap,
 * except for the plain data of objects that are pinned or that this thread's stack refers to. */
COW_API void* cow_blocking(cow_thread* thread, void* (*call)(void* data), void* data);
/* For coroutines: the stack that the thread now runs on, or two NULLs for its own. The stacks that
 * are not running are the embedder's to report, through cow_visit_conservatively. */
COW_API void cow_thread_set_stack(cow_thread* thread, const void* lowest, const void* end);

/* ---- Types and objects ---- */

typedef uint32_t cow_type;

/* Visits each reference of an object, and does nothing else with the collector. It must accept a
 * zeroed object, and may run on several threads at once, for different objects. */
typedef void (*cow_trace)(void* object, cow_visitor* visitor);

/* For `references_from`, in which 0 means none: every word of the object. */
#define COW_FROM_START SIZE_MAX

/* A reference that is null, lies outside the heap, or has any of its low three bits set is skipped.
 */
typedef struct cow_type_info {
  const char* name;
  uint64_t reference_mask; /* Bit i: word i is a reference. */
  size_t references_from;  /* Every word from this byte offset on is a reference. */
  cow_trace trace;         /* Instead of the two above. */
  bool conservative;       /* Instead of the three above: any word may point into an object. */
  bool no_barriers;        /* Stores skip cow_write; each collection scans these objects. */
  bool uninitialized;      /* Not zeroed. Only for a type without references or a finalizer. */
  bool immovable;          /* Compaction leaves these objects where they are. */
  /* Called once for a dead object, after the pause, by some attached thread. The objects that it
   * referred to may be gone. It may allocate, and must not keep `object`. */
  void (*finalize)(void* object);
} cow_type_info;

/* 0 for a description that contradicts itself, past 65,535 types, or for lack of memory. */
COW_API cow_type cow_type_register(cow_heap* heap, const cow_type_info* info);

/* Zeroed; NULL when out of memory. Aligned to 8, or to 16 when `bytes` is a multiple of 16. */
COW_INLINE void* cow_alloc(cow_thread* thread, cow_type type, size_t bytes);

/* Stores a reference in `object`, or in memory that its trace function visits. A plain store will
 * do for a still-null field of the thread's newest object, until the thread next may collect. */
COW_INLINE void cow_write(cow_thread* thread, void* object, void** field, void* value);

/* Reports memory that objects took from malloc (positive) or gave back (negative). */
COW_API void cow_account_malloc(cow_heap* heap, ptrdiff_t bytes);

/* ---- Tracing and roots ---- */

COW_INLINE void cow_visit(cow_visitor* visitor, void** field);
/* The field is set to NULL when nothing else keeps its object alive. */
COW_API void cow_visit_weak(cow_visitor* visitor, void** field);
/* The value lives as long as the key does; both become NULL when the key dies. */
COW_API void cow_visit_ephemeron(cow_visitor* visitor, void** key, void** value);
/* Any word in the range that points into an object keeps it alive and in place. */
COW_API void cow_visit_conservatively(cow_visitor* visitor, const void* begin, const void* end);

/* The slots are precise roots, updated when an object moves. Stores to them need no barrier. */
COW_API void cow_roots_add(cow_heap* heap, void** slots, size_t count);
COW_API void cow_roots_remove(cow_heap* heap, void** slots);
/* Each collection calls trace(data, visitor), once or more. */
COW_API void cow_roots_add_callback(cow_heap* heap, cow_trace trace, void* data);
COW_API void cow_roots_remove_callback(cow_heap* heap, cow_trace trace, void* data);

/* Keeps an object alive and in place until it has been unpinned as often. */
COW_API void cow_pin(cow_heap* heap, void* object);
COW_API void cow_unpin(cow_heap* heap, void* object);

/* ---- Collecting ---- */

/* One of the first three. COW_MAJOR may be or-ed with either or both of the last two. */
typedef unsigned cow_collection;
enum {
  COW_MINOR = 0,
  COW_MAJOR = 1,
  COW_COMPACT = 2,
  COW_INCREMENTAL = 4, /* Only start marking; allocation or cow_collect_step carries it on. */
  COW_LAZY_SWEEP = 8   /* Leave the sweeping to them too. */
};

COW_API void cow_collect(cow_thread* thread, cow_collection collection);
/* Marks about `work` references of a collection under way, or sweeps about as many slots. Returns
 * whether any of it remains. */
COW_API bool cow_collect_step(cow_thread* thread, size_t work);
/* Collects, compacts, makes every object old and returns free pages. fork() needs no call. */
COW_API void cow_prepare_fork(cow_thread* thread);
/* These nest. While disabled, the heap grows, and only the three calls above collect. */
COW_API void cow_disable(cow_heap* heap);
COW_API void cow_enable(cow_heap* heap);

/* ---- Weak references, weak-keyed tables, identities and finalizers ----
 * cow_weak and cow_weak_table are objects of the heap, and live while something refers to them.
 * When out of memory, these functions return NULL, false or 0. */

COW_API cow_weak* cow_weak_new(cow_thread* thread, void* target);
COW_API void* cow_weak_get(const cow_weak* weak);

/* Keys are compared by identity. An entry goes when its key dies, even if its value refers to the
 * key. Threads may share a table. */
COW_API cow_weak_table* cow_weak_table_new(cow_thread* thread);
COW_API bool cow_weak_table_put(cow_thread* thread, cow_weak_table* table, void* key, void* value);
COW_API void* cow_weak_table_get(cow_thread* thread, cow_weak_table* table, const void* key);
COW_API void cow_weak_table_remove(cow_thread* thread, cow_weak_table* table, const void* key);
/* Takes time in proportion to the table's size. */
COW_API size_t cow_weak_table_count(cow_thread* thread, cow_weak_table* table);

/* A number that no other object of the heap ever has, and that stays when the object moves. */
COW_API uint64_t cow_identity(cow_thread* thread, void* object);
/* Has finalize(data) called after this one object has died, as a type's finalizer is. */
COW_API bool cow_finalizer_add(cow_thread* thread, void* object, void (*finalize)(void* data),
                               void* data);

#ifdef __cplusplus
}
#endif

#include <cowherd/gc_inline.h>
#include <cowherd/gc_inspect.h>

#endif
