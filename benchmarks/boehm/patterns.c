/* Patterns of allocation that the real programs have little of. Usage: libgc_patterns NAME */
#define GC_THREADS
#include <gc/gc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static size_t below(size_t limit) {
  static _Thread_local uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 33) % limit;
}

/* Replaces objects at random. Those of more than a few words are filled, and half are atomic. */
static void replace(size_t held, size_t steps, size_t least, size_t spread) {
  void** table = GC_malloc(held * sizeof(void*));
  for (size_t step = 0; step < steps; ++step) {
    const size_t bytes = least + below(spread);
    void* object = least > 64 && step % 2 == 0 ? GC_malloc_atomic(bytes) : GC_malloc(bytes);
    table[below(held)] = least > 64 ? memset(object, 1, bytes) : object;
  }
}

static void* small_heap(void* unused) {
  replace(10000, 10000000, 16, 100);
  return unused;
}

static void threads(void) {
  pthread_t each[4];
  for (int index = 0; index < 4; ++index) pthread_create(&each[index], NULL, small_heap, NULL);
  for (int index = 0; index < 4; ++index) pthread_join(each[index], NULL);
}

static void finalize(void* object, void* data) {
  (void)object;
  (void)data;
}

static void finalizers(void) {
  void** table = GC_malloc(100000 * sizeof(void*));
  for (size_t step = 0; step < 2000000; ++step) {
    void* object = table[below(100000)] = GC_malloc(24);
    GC_register_finalizer_no_order(object, finalize, NULL, NULL, NULL);
  }
}

static void frees(void) {
  void** table = GC_malloc(10000 * sizeof(void*));
  for (size_t step = 0; step < 20000000; ++step) {
    void** place = &table[below(10000)];
    GC_free(*place);
    *place = (step % 2 == 0 ? GC_malloc_atomic : GC_malloc_uncollectable)(16 + below(100));
  }
}

int main(int count, char** arguments) {
  GC_INIT();
  const char* name = count == 2 ? arguments[1] : "";
  if (strcmp(name, "small-heap") == 0) {
    small_heap(NULL);
  } else if (strcmp(name, "large-heap") == 0) {
    replace(1000000, 10000000, 16, 100);
  } else if (strcmp(name, "kilobytes") == 0) {
    replace(5000, 400000, 500, 8000);
  } else if (strcmp(name, "large-objects") == 0) {
    replace(500, 20000, 2000, 200000);
  } else if (strcmp(name, "threads") == 0) {
    threads();
  } else if (strcmp(name, "finalizers") == 0) {
    finalizers();
  } else if (strcmp(name, "frees") == 0) {
    frees();
  } else {
    fprintf(stderr, "no pattern is called '%s'\n", name);
    return 2;
  }
  return 0;
}
