/* Allocating, freeing and sizing, and kinds of object. */
#include "client.h"
/* After the definition of GC_THREADS. */
#include <errno.h>
#include <gc/gc_inline.h>
#include <gc/gc_typed.h>

static bool is_filled(const unsigned char* bytes, size_t count, unsigned char value) {
  while (count > 0 && bytes[count - 1] == value) --count;
  return count == 0;
}

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state >> 33;
}

SCENARIO(objects_are_zeroed_aligned_and_found) {
  GC_INIT();
  for (size_t bytes = 0; bytes < 4 * kMiB; bytes += 1 + bytes / 16) {
    unsigned char* object = GC_malloc(bytes);
    CHECK((uintptr_t)object % 16 == 0 && GC_size(object) > bytes && is_filled(object, bytes, 0));
    CHECK(GC_base(object + bytes) == object && GC_is_heap_ptr(object));
    memset(object, 0xff, bytes);
  }
  int local = 0;
  CHECK(GC_base(&local) == NULL && !GC_is_heap_ptr(&local));
  for (size_t alignment = 8; alignment <= 4096; alignment *= 2) {
    void* object = NULL;
    CHECK(GC_posix_memalign(&object, alignment, 3 * alignment / 2) == 0);
    CHECK((uintptr_t)object % alignment == 0 && GC_posix_memalign(&object, 24, 8) == EINVAL);
  }
  CHECK(strcmp(GC_strdup("herd"), "herd") == 0 && strcmp(GC_strndup("cowherd", 3), "cow") == 0);
  CHECK(GC_strdup(NULL) == NULL);
}

SCENARIO(random_allocating_resizing_and_freeing_keeps_contents) {
  static void* (*const allocators[])(size_t) = {GC_malloc, GC_malloc_atomic,
                                                GC_malloc_uncollectable};
  static struct {
    unsigned char* object;
    size_t bytes;
    int kind;
  } held[256];
  GC_INIT();
  for (int step = 0; step < 60000; ++step) {
    const int index = next_random() % 256;
    const size_t bytes = 1 + next_random() % (next_random() % 200 == 0 ? 200000 : 300);
    const size_t before = held[index].bytes;
    unsigned char* object = held[index].object;
    CHECK(is_filled(object, before, index));
    size_t kept = 0;
    if (object != NULL && next_random() % 2 == 0) {
      kept = bytes < before ? bytes : before;
      object = GC_realloc(object, bytes);
    } else {
      if (held[index].kind == 2 || next_random() % 2 == 0) GC_free(object);
      held[index].kind = next_random() % 3;
      object = allocators[held[index].kind](bytes);
    }
    CHECK(is_filled(object, kept, index));
    CHECK(held[index].kind == 1 || is_filled(object + kept, bytes - kept, 0));
    held[index].object = memset(object, index, bytes);
    held[index].bytes = bytes;
  }
  CHECK(GC_get_heap_size() < 32 * kMiB);
}

SCENARIO(freed_memory_is_used_again_without_collecting) {
  GC_INIT();
  GC_disable();
  const GC_word collections = GC_get_gc_no();
  for (int round = 0; round < 2000; ++round) {
    GC_free(GC_malloc_atomic(kMiB));
    for (int index = 0; index < 100; ++index) GC_free(GC_malloc_uncollectable(500));
  }
  GC_gcollect();
  CHECK(GC_get_heap_size() < 16 * kMiB && GC_get_gc_no() == collections && GC_is_disabled());
  GC_enable();
  GC_gcollect();
  CHECK(GC_get_gc_no() > collections);
}

static size_t refused;
static void* note_refusal(size_t bytes) {
  refused = bytes;
  return NULL;
}

SCENARIO(a_full_heap_calls_the_handler_and_recovers) {
  static void* volatile held[4096];
  GC_INIT();
  GC_set_warn_proc(GC_ignore_warn_proc);
  GC_set_oom_fn(note_refusal);
  GC_set_max_heap_size(16 * kMiB);
  const volatile size_t huge = SIZE_MAX - 3;
  CHECK(GC_malloc(huge) == NULL && refused != 0 && !GC_expand_hp(64 * kMiB));
  refused = 0;
  size_t count = 0;
  while (count < 4096 && (held[count] = GC_malloc(10000)) != NULL) ++count;
  CHECK(count > 800 && count < 1700 && refused >= 10000);
  CHECK(GC_get_heap_size() <= (size_t)16 * kMiB);
  while (count > 0) held[--count] = NULL;
  GC_gcollect();
  for (int index = 0; index < 10000; ++index) CHECK(GC_malloc(10000) != NULL);
}

static int started;
static void count_start(void) { ++started; }

SCENARIO(an_expanded_heap_puts_collections_off) {
  GC_INIT();
  CHECK(GC_expand_hp(64 * kMiB) && GC_get_heap_size() >= 64 * kMiB);
  GC_set_start_callback(count_start);
  for (int index = 0; index < 16 * 1024; ++index) CHECK(GC_malloc(1000) != NULL);
  GC_word size = 0;
  GC_word total = 0;
  GC_get_heap_usage_safe(&size, NULL, NULL, NULL, &total);
  CHECK(started == 0 && size >= 64 * kMiB && total > 15 * kMiB && total < 20 * kMiB);
  for (int index = 0; index < 128 * 1024; ++index) CHECK(GC_malloc(1000) != NULL);
  CHECK(started > 0);
}

SCENARIO(lists_of_objects_survive_until_they_are_used) {
  static void* lists[GC_TINY_FREELISTS];
  GC_set_all_interior_pointers(0);
  GC_INIT();
  Node* list = NULL;
  void* spare = NULL;
  for (size_t index = 0; index < 20000; ++index) {
    Node* node = NULL;
    if (index % 2 == 0) {
      GC_MALLOC_WORDS(node, 2, lists);
    } else {
      if (spare == NULL) spare = GC_malloc_many(sizeof(Node));
      node = spare;
      spare = GC_NEXT(spare);
    }
    CHECK(node->value == 0);
    *node = (Node){list, index};
    list = node;
    if (index % 5000 == 1) churn();
  }
  check_list(list, 20000);
}

static void** volatile holders[kMany];
static void* (*make_holder)(void);
static size_t field;

static void hold_in_field(int index, char* object) {
  holders[index] = make_holder();
  holders[index][field] = object;
}

static int freed_from(void* (*make)(void), size_t word) {
  make_holder = make;
  field = word;
  return count_freed(32, hold_in_field);
}

static GC_descr descriptor;
static void* make_typed(void) {
  return GC_malloc_explicitly_typed(100 * sizeof(void*), descriptor);
}
static void* make_atomic(void) { return GC_malloc_atomic(64); }

SCENARIO(only_the_words_that_a_descriptor_names_are_pointers) {
  GC_INIT();
  CHECK(freed_from(make_atomic, 1) > kMost);
  GC_word bitmap[2] = {0};
  GC_set_bit(bitmap, 2);
  descriptor = GC_make_descriptor(bitmap, 4);
  CHECK(freed_from(make_typed, 2) == 0 && freed_from(make_typed, 1) > kMost);
  GC_set_bit(bitmap, 99);
  descriptor = GC_make_descriptor(bitmap, 100);
  CHECK(freed_from(make_typed, 99) == 0 && freed_from(make_typed, 2) == 0);
  CHECK(freed_from(make_typed, 98) > kMost);
}

static unsigned kind;
static void* make_of_kind(void) { return GC_generic_malloc(64, kind); }
static void* make_self_describing(void) {
  GC_word* object = make_of_kind();
  object[1] = 4 * sizeof(void*) | GC_DS_LENGTH;
  return object;
}

static struct GC_ms_entry* mark_one_word(GC_word* object, struct GC_ms_entry* stack,
                                         struct GC_ms_entry* limit, GC_word word) {
  return GC_MARK_AND_PUSH((void*)object[word], stack, limit, (void**)&object[word]);
}

SCENARIO(custom_kinds_are_marked_as_they_say) {
  GC_INIT();
  kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_one_word), 3), 0, 1);
  CHECK(freed_from(make_of_kind, 3) == 0 && freed_from(make_of_kind, 2) > kMost);
  CHECK(GC_get_kind_and_size(make_of_kind(), NULL) == (int)kind);
  kind = GC_new_kind(GC_new_free_list(), 2 * sizeof(void*) | GC_DS_LENGTH, 0, 1);
  CHECK(freed_from(make_of_kind, 1) == 0 && freed_from(make_of_kind, 2) > kMost);
  kind = GC_new_kind(GC_new_free_list(), sizeof(void*) | GC_DS_PER_OBJECT, 0, 1);
  CHECK(freed_from(make_self_describing, 3) == 0 && freed_from(make_self_describing, 4) > kMost);
}
