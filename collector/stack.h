// The calling thread's stack and registers.
#pragma once

#include <pthread.h>

#include "allocator/os/memory.h"

namespace cowherd::gc {

struct StackBounds {
  uintptr_t lowest = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool holds(uintptr_t address) const { return address >= lowest && address < end; }
};

[[nodiscard]] inline bool find_stack(StackBounds& stack) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  stack = {address_of(lowest), address_of(lowest) + bytes};
  return true;
}

/// Calls `body(stack_pointer)` with every register that may hold a reference saved on the stack.
template <typename Body>
[[gnu::noinline]] void with_registers_saved(Body body) {
  __builtin_unwind_init();
  [&]() __attribute__((noinline)) { body(address_of(__builtin_frame_address(0))); }
  ();
  asm volatile("" ::: "memory");  // A tail call would restore the registers first.
}

}  // namespace cowherd::gc
