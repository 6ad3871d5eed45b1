// libgc's functions for threads and their stacks.
#include <dlfcn.h>

#include <cerrno>
#include <csignal>

#include "collector/boehm/heap.h"
#include "collector/boehm/stacks.h"

using namespace cowherd;
using namespace cowherd::gc;
using namespace cowherd::gc::boehm;

namespace {

/// Keeps a new thread's argument alive until the thread is registered. It is uncollectable.
struct Start {
  Function function;
  void* argument;
};

void keep_result(void* result) {
  pthread_attr_t attributes;
  int state = PTHREAD_CREATE_DETACHED;
  if (result == nullptr || pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  pthread_attr_getdetachstate(&attributes, &state);
  pthread_attr_destroy(&attributes);
  if (state == PTHREAD_CREATE_DETACHED) return;
  const os::Locked locked(heap().lock());
  heap().world.results.push({pthread_self(), result});
}

void* run_thread(void* data) {
  register_this_thread(nullptr);
  const Start start = *static_cast<Start*>(data);
  GC_free(data);
  void* result = start.function(start.argument);
  keep_result(result);
  return result;
}

void set_blocked(Thread& self, bool blocked, uintptr_t stack_pointer) {
  const os::Locked locked(heap().lock());
  self.blocked = blocked;
  self.stack_pointer = stack_pointer;
}

}  // namespace

char* GC_stackbottom = nullptr;

GC_EXPORT void GC_set_suspend_signal(int number) {
  if (the_heap.load() == nullptr) World::signal_number = number;
}
GC_EXPORT int GC_get_suspend_signal() { return World::signal_number; }
/// No second signal is needed.
GC_EXPORT int GC_get_thr_restart_signal() { return World::signal_number; }

/// They start when the heap is large enough to give them work.
GC_EXPORT void GC_start_mark_threads() { heap().threads_allowed = true; }
GC_EXPORT void GC_allow_register_threads() { GC_start_mark_threads(); }
GC_EXPORT Result GC_register_my_thread(const StackBase* base) {
  return register_this_thread(base->end);
}
GC_EXPORT Result GC_unregister_my_thread() {
  unregister_this_thread();
  return kSuccess;
}
GC_EXPORT int GC_thread_is_registered() { return this_thread != nullptr ? 1 : 0; }

GC_EXPORT Result GC_get_stack_base(StackBase* base) {
  base->end = field_at(find_own_stack().end);
  return kSuccess;
}

GC_EXPORT void* GC_call_with_stack_base(void* (*function)(StackBase*, void*), void* data) {
  StackBase base{&base};
  return function(&base, data);
}

GC_EXPORT Thread* GC_get_my_stackbottom(StackBase* base) {
  const os::Locked locked(heap().lock());
  base->end = *this_thread->stack_end;
  return this_thread;
}

/// The caller holds the lock.
GC_EXPORT void GC_set_stackbottom(Thread* thread, const StackBase* base) {
  if (thread == nullptr) thread = this_thread;
  *(thread != nullptr ? thread->stack_end : &GC_stackbottom) = static_cast<char*>(base->end);
}

GC_EXPORT void* GC_do_blocking(Function function, void* data) {
  Thread* self = this_thread;
  if (self == nullptr || self->blocked) return function(data);
  void* result = nullptr;
  with_registers_saved([&](uintptr_t stack_pointer) {
    set_blocked(*self, true, stack_pointer);
    result = function(data);
    if (this_thread != nullptr) set_blocked(*this_thread, false, 0);
  });
  return result;
}

GC_EXPORT void* GC_call_with_gc_active(Function function, void* data) {
  Thread* self = this_thread;
  if (self == nullptr) return function(data);
  const uintptr_t blocked_at = self->stack_pointer;
  const bool was_blocked = self->blocked;
  {
    const os::Locked locked(heap().lock());
    // The thread may have been registered from a deeper frame than this one.
    char* frame = static_cast<char*>(__builtin_frame_address(0));
    if (self->own_stack.holds(address_of(frame)) &&
        self->own_stack.holds(address_of(*self->stack_end))) {
      *self->stack_end = std::max(*self->stack_end, frame);
    }
    self->blocked = false;
  }
  void* result = function(data);
  if (was_blocked && this_thread != nullptr) set_blocked(*this_thread, true, blocked_at);
  asm volatile("" ::: "memory");  // A tail call would give this frame to the function.
  return result;
}

GC_EXPORT int GC_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                Function function, void* argument) {
  GC_start_mark_threads();
  auto* start = static_cast<Start*>(GC_malloc_uncollectable(sizeof(Start)));
  if (start == nullptr) return EAGAIN;
  *start = {function, argument};
  const int error = pthread_create(thread, attributes, run_thread, start);
  if (error != 0) GC_free(start);
  return error;
}

GC_EXPORT int GC_pthread_join(pthread_t thread, void** result) {
  void* value = nullptr;
  const int error = pthread_join(thread, &value);
  if (error != 0) return error;
  {
    const os::Locked locked(heap().lock());
    // Another thread may have got the same id since.
    heap().world.results.erase_if(
        [&](ThreadResult each) { return each.thread == thread && each.value == value; });
  }
  if (result != nullptr) *result = value;
  return 0;
}

GC_EXPORT int GC_pthread_detach(pthread_t thread) {
  const os::Locked locked(heap().lock());
  heap().world.results.erase_if([&](ThreadResult each) { return each.thread == thread; });
  return pthread_detach(thread);
}

GC_EXPORT void GC_pthread_exit(void* result) {
  keep_result(result);
  pthread_exit(result);
}

/// A collection cannot be cancelled, so this needs no care.
GC_EXPORT int GC_pthread_cancel(pthread_t thread) { return pthread_cancel(thread); }

GC_EXPORT int GC_pthread_sigmask(int how, const sigset_t* signals, sigset_t* before) {
  if (signals == nullptr || how == SIG_UNBLOCK) return pthread_sigmask(how, signals, before);
  sigset_t allowed = *signals;
  sigdelset(&allowed, World::signal_number);
  return pthread_sigmask(how, &allowed, before);
}

/// A collection holds the loader's list still, so this needs no care.
GC_EXPORT void* GC_dlopen(const char* path, int mode) { return dlopen(path, mode); }
