/* The inline fast paths of <cowherd/gc.h>, which includes this file. What it declares is private,
 * though compiled into the embedder: a change here changes the library's soname. */
#include <cowherd/gc.h>

#ifndef COWHERD_GC_INLINE_H
#define COWHERD_GC_INLINE_H

#ifdef __cplusplus
extern "C" {
#endif

#define COW_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define COW_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Another thread may fork at any instant, and its child must see these stores in order. */
#define COW_KEEP_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

enum {
  COW_INLINE_BYTES = 1024, /* Larger objects are allocated out of line. */
  COW_NEAR_BYTES = 512,    /* A store this near its object's start remembers the object. */
  COW_REGION_SHIFT = 30
};

/* Zeroed free slots of one type and size, taken from the front. */
typedef struct cow_run {
  char* next;
  char* end;
  uint32_t slot_size;
  uint32_t longest;
  void* block;
} cow_run;

struct cow_thread {
  uint32_t type_limit;
  uint32_t stop_requested;
  cow_run* runs[COW_INLINE_BYTES / 8 + 1]; /* By size in words, and then by type. */
};

struct cow_visitor {
  void (*visit)(cow_visitor* visitor, void** field);
};

/* For each region of address space, null or a bit per word: set while the word belongs to an
 * object that has survived a collection, and no store to it has been remembered since the last. */
COW_API extern uint64_t** cow_watch_regions;

COW_API void* cow_alloc_slowly(cow_thread* thread, cow_type type, size_t bytes);
/* For <cowherd/gc.hpp>: numbers a class if *key is 0, and registers it once in each heap. */
COW_API cow_type cow_type_for_key(cow_heap* heap, uint32_t* key, const cow_type_info* info);
COW_API void cow_park(cow_thread* thread);
COW_API void cow_remember(const void* word);
COW_API void cow_remember_far(cow_thread* thread, void* object, void** field);

COW_INLINE bool cow_is_watched(const void* word) {
  const uintptr_t address = (uintptr_t)word;
  const uint64_t* bits =
      __atomic_load_n(&cow_watch_regions[address >> COW_REGION_SHIFT], __ATOMIC_RELAXED);
  const uintptr_t index = address % ((uintptr_t)1 << COW_REGION_SHIFT) / 8;
  return bits && (__atomic_load_n(&bits[index / 64], __ATOMIC_RELAXED) >> index % 64 & 1);
}

COW_INLINE void* cow_alloc(cow_thread* thread, cow_type type, size_t bytes) {
  if (COW_LIKELY(bytes <= COW_INLINE_BYTES && type < thread->type_limit)) {
    cow_run* run = thread->runs[(bytes + 7) / 8] + type;
    char* object = run->next;
    if (COW_LIKELY(object != run->end)) {
      run->next = object + run->slot_size;
      COW_KEEP_ORDER();
      return object;
    }
  }
  return cow_alloc_slowly(thread, type, bytes);
}

COW_INLINE void cow_write(cow_thread* thread, void* object, void** field, void* value) {
  if ((uintptr_t)field - (uintptr_t)object < COW_NEAR_BYTES) {
    if (COW_UNLIKELY(cow_is_watched(object))) cow_remember(object);
  } else if (value && (cow_is_watched(object) || cow_is_watched(field))) {
    cow_remember_far(thread, object, field);
  }
  COW_KEEP_ORDER();
  __builtin_memcpy(field, &value, sizeof value); /* The field may be any type of pointer. */
}

COW_INLINE void cow_visit(cow_visitor* visitor, void** field) {
  uintptr_t value;
  __builtin_memcpy(&value, field, sizeof value);
  if (value != 0 && value % 8 == 0) visitor->visit(visitor, field);
}

COW_INLINE void cow_safepoint(cow_thread* thread) {
  if (COW_UNLIKELY(__atomic_load_n(&thread->stop_requested, __ATOMIC_RELAXED))) cow_park(thread);
}

#ifdef __cplusplus
}
#endif

#endif
