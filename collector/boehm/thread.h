// A registered thread: its share of the heap, and its half of being stopped.
#pragma once

#include <pthread.h>

#include "collector/boehm/supply.h"
#include "collector/stack.h"

namespace cowherd::gc::boehm {

struct Thread : Supply {
  using Supply::Supply;

  /// Between these two calls, the thread may use its supply, and a stop waits for it.
  void begin_allocating() {
    allocating.store(true, std::memory_order_relaxed);
    COW_KEEP_ORDER();
  }
  void* end_allocating(void* result = nullptr) {
    COW_KEEP_ORDER();
    allocating.store(false, std::memory_order_relaxed);
    COW_KEEP_ORDER();
    return stop_put_off.load(std::memory_order_relaxed) ? stop_now(result) : result;
  }

  // Shared with the thread's own signal handler.
  std::atomic<bool> allocating = false;
  std::atomic<bool> stop_put_off = false;
  std::atomic<bool> stop_wanted = false;

  // The rest is guarded by the heap's lock.

  pthread_t id = pthread_self();
  Thread* next = nullptr;
  StackBounds own_stack;
  /// Where scanning ends. The program may move it, and to another stack.
  char** stack_end = &own_stack_end;
  char* own_stack_end = nullptr;
  /// Where the stack is in use from, saved registers included, while the thread is stopped.
  uintptr_t stack_pointer = 0;
  /// It is inside GC_do_blocking, and so counts as stopped.
  bool blocked = false;

 private:
  [[gnu::cold, gnu::noinline]] void* stop_now(void* result);
};

/// Null in a thread that is not registered.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Thread* this_thread;

}  // namespace cowherd::gc::boehm
