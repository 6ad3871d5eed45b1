/* Threads that are stopped by a signal, as libgc does it, while they are writing records. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void GC_init(void);
void* GC_malloc(size_t bytes);
void GC_gcollect(void);
int GC_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int GC_pthread_join(pthread_t, void**);

static _Atomic int done;

static void* churn(void* unused) {
  while (!done) {
    void* volatile block = malloc(32);
    free(block);
  }
  return unused;
}

int main(void) {
  GC_init();
  pthread_t threads[2];
  for (int index = 0; index < 2; ++index) GC_pthread_create(&threads[index], NULL, churn, NULL);
  for (int round = 0; round < 200; ++round) {
    if (GC_malloc(64) == NULL) return 1;
    GC_gcollect();
    usleep(300); /* The others must get out of their signal handlers. */
  }
  done = 1;
  for (int index = 0; index < 2; ++index) GC_pthread_join(threads[index], NULL);
  return 0;
}
