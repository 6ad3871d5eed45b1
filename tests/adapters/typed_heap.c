/* A forking program on cowherd's collector, with types whose size and fate are known. */
#include <cowherd/gc.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kMiB = 1 << 20, kCounters = 16 * kMiB / 64, kTexts = 24 * kMiB / 128 };

static cow_heap* heap;
static cow_thread* thread;
static void* counters[kCounters];
static void* texts[kTexts];
static void* image;

static cow_type type_named(const char* name) {
  return cow_type_register(heap, &(cow_type_info){.name = name});
}

/* Every other counter dies, so that compaction has the rest to move. */
__attribute__((noinline)) static void make_counters(cow_type counter, cow_type scrap) {
  for (size_t index = 0; index < 2 * (size_t)kCounters; ++index) {
    counters[index / 2] = cow_alloc(thread, counter, 64);
    for (int times = 0; times < 8; ++times) cow_alloc(thread, scrap, 32);
  }
}

/* Two callers take turns at one run of slots. */
__attribute__((noinline)) static void make_common_text(cow_type text, size_t index) {
  texts[index] = cow_alloc(thread, text, 128);
}
__attribute__((noinline)) static void make_rare_text(cow_type text, size_t index) {
  texts[index] = cow_alloc(thread, text, 128);
  *(char*)texts[index] = 1;
}

int main(void) {
  heap = cow_heap_create(NULL);
  thread = cow_thread_attach(heap);
  cow_roots_add(heap, counters, kCounters);
  cow_roots_add(heap, texts, kTexts);
  cow_roots_add(heap, &image, 1);
  make_counters(type_named("Counter"), type_named("Scrap"));
  const cow_type text = type_named("Text");
  for (size_t index = 0; index < kTexts; ++index) {
    (index % 4 != 3 ? make_common_text : make_rare_text)(text, index);
  }
  image = cow_alloc(thread, type_named("Image"), 8 * (size_t)kMiB);
  cow_collect(thread, COW_COMPACT);

  if (fork() == 0) {
    for (size_t index = 0; index < kCounters; ++index) ++*(long*)counters[index];
    _exit(0);
  }
  int status = 1;
  wait(&status);
  if (getenv("DESTROY") != NULL) cow_heap_destroy(heap);
  return status != 0;
}
