/* The worst case: a loop that does nothing but make small objects and drop them. */
#include <cowherd/gc.h>
#include <stdio.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(void) {
  cow_heap* heap = cow_heap_create(NULL);
  cow_thread* thread = cow_thread_attach(heap);
  const cow_type pair =
      cow_type_register(heap, &(cow_type_info){.name = "Pair", .reference_mask = 3});
  const double started = now();
  for (long count = 0; count < 100000000; ++count) {
    if (cow_alloc(thread, pair, 32) == NULL) return 1;
  }
  printf("seconds=%.3f\n", now() - started);
  return 0;
}
