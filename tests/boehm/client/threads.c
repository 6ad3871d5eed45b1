/* Threads and forks. The header redirects pthread_create, pthread_join and dlopen to libgc. */
#include "client.h"
/* After the definition of GC_THREADS. */
#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kThreads = 4 };

static atomic_bool finished;
static _Atomic(void*) passed_on;

static void wait_for(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) {
  }
}

static void* build_lists(void* argument) {
  for (int round = 0; round < 100; ++round) {
    Node* list = make_list(kMany);
    GC_free(atomic_exchange(&passed_on, GC_malloc_uncollectable(100)));
    free(malloc(round * kMany + 1));
    if (round % 25 == 0) GC_gcollect();
    check_list(list, kMany);
  }
  check_list(argument, 10);
  return make_list(20);
}

SCENARIO(threads_keep_their_arguments_objects_and_results) {
  GC_INIT();
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    CHECK(pthread_create(&threads[index], NULL, build_lists, make_list(10)) == 0);
  }
  for (int index = 0; index < kThreads; ++index) {
    churn();
    void* result = NULL;
    CHECK(pthread_join(threads[index], &result) == 0);
    check_list(result, 20);
  }
}

static void* spin_on_list(void* unused) {
  Node* list = make_list(kMany);
  while (!finished) check_list(list, kMany);
  return unused;
}

static void* load_and_unload(void* unused) {
  while (!finished) dlclose(dlopen(PLUGIN, RTLD_NOW));
  return unused;
}

static void* allocate_only(void* unused) {
  while (!finished) check_list(make_list(100), 100);
  return unused;
}

static void beside(void* (*first)(void*), void* (*second)(void*), void (*body)(void)) {
  pthread_t threads[2];
  CHECK(pthread_create(&threads[0], NULL, first, NULL) == 0);
  CHECK(pthread_create(&threads[1], NULL, second, NULL) == 0);
  body();
  finished = true;
  CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
}

static void churn_often(void) {
  for (int round = 0; round < 10; ++round) churn();
}

SCENARIO(only_ours_stops_threads_that_spin_or_that_unload_libraries) {
  GC_INIT();
  beside(spin_on_list, load_and_unload, churn_often);
}

static void fork_often(void) {
  Node* list = make_list(kMany);
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      churn();
      check_list(list, kMany);
      _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}

SCENARIO(a_child_collects_whatever_the_other_threads_were_doing) {
  GC_set_handle_fork(1);
  GC_INIT();
  beside(allocate_only, allocate_only, fork_often);
}

static void* fork_once(void* child) {
  *(pid_t*)child = fork();
  return NULL;
}

static void collect_on_both_sides(pid_t child) {
  churn();
  if (child == 0) _exit(0);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

SCENARIO(a_program_may_hold_the_lock_while_it_forks) {
  alarm(30);
  GC_INIT();
  pid_t child = -1;
  GC_call_with_alloc_lock(fork_once, &child);
  collect_on_both_sides(child);
  GC_alloc_lock();
  child = fork();
  GC_alloc_unlock();
  collect_on_both_sides(child);
}

static void allocate_large(void) { CHECK(GC_malloc(kMiB) != NULL); }

SCENARIO(fork_handlers_that_are_older_than_the_heap_may_allocate) {
  alarm(30);
  CHECK(pthread_atfork(allocate_large, allocate_large, allocate_large) == 0);
  GC_INIT();
  collect_on_both_sides(fork());
}

static sem_t asleep;

static void* allocate_while_active(void* unused) {
  check_list(make_list(kMany), kMany);
  return unused;
}

static void* sleep_undisturbed(void* unused) {
  GC_call_with_gc_active(allocate_while_active, NULL);
  sem_post(&asleep);
  while (!finished) CHECK(usleep(20000) == 0);
  return unused;
}

static void* block(void* unused) {
  Node* volatile list = make_list(kMany);
  GC_do_blocking(sleep_undisturbed, NULL);
  check_list(list, kMany);
  return unused;
}

static void churn_once_asleep(void) {
  wait_for(&asleep);
  churn_often();
}

SCENARIO(a_blocking_thread_gets_no_signal_and_keeps_its_objects) {
  GC_INIT();
  sem_init(&asleep, 0, 0);
  beside(block, allocate_only, churn_once_asleep);
}

#undef pthread_create
#undef pthread_join

static void* while_registered(struct GC_stack_base* base, void* unused) {
  CHECK(!GC_thread_is_registered() && GC_register_my_thread(base) == GC_SUCCESS);
  CHECK(GC_thread_is_registered() && GC_register_my_thread(base) == GC_DUPLICATE);
  check_list(build_lists(make_list(10)), 20);
  CHECK(GC_unregister_my_thread() == GC_SUCCESS);
  return unused;
}

static void* register_twice(void* unused) {
  GC_call_with_stack_base(while_registered, NULL);
  struct GC_stack_base base;
  CHECK(GC_get_stack_base(&base) == GC_SUCCESS && (char*)base.mem_base > (char*)&base);
  return while_registered(&base, unused);
}

SCENARIO(threads_from_elsewhere_register_themselves) {
  GC_INIT();
  GC_allow_register_threads();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, register_twice, NULL) == 0);
  churn_often();
  CHECK(pthread_join(thread, NULL) == 0);
  churn();
}

static void* allocate_and_collect(void* unused) {
  Node* list = make_list(kMany);
  churn();
  check_list(list, kMany);
  return unused;
}

static void* exit_registered(void* unused) {
  struct GC_stack_base base;
  GC_get_stack_base(&base);
  GC_register_my_thread(&base);
  return allocate_and_collect(unused);
}

SCENARIO(only_ours_bears_with_threads_that_do_not_register_or_unregister) {
  GC_INIT();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, allocate_and_collect, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK(pthread_create(&thread, NULL, exit_registered, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  churn();
}
