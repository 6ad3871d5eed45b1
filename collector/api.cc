// The functions of <cowherd/gc.h> that only pass a call on.
#include "collector/heap.h"
#include "collector/last_error.h"
#include "collector/watch.h"

using namespace cowherd;
using namespace cowherd::gc;

namespace {

template <typename Body>
auto with_lock(cow_heap* heap, Body body) {
  const os::Locked locked(heap_of(heap).lock());
  return body(heap_of(heap));
}

Heap& heap_of(cow_thread* thread) { return mutator_of(thread).heap; }
/// The frames that a collection is about to make have gaps, in which words left by earlier calls
/// would keep alive what the caller has just let go of.
[[gnu::noinline]] void clear_stack_below() {
  char below[1024];
  explicit_bzero(below, sizeof below);
}

Visitor& visitor_of(cow_visitor* visitor) { return static_cast<Visitor&>(*visitor); }

}  // namespace

void cow_park(cow_thread* thread) { heap_of(thread).world().park(mutator_of(thread)); }

void* cow_blocking(cow_thread* thread, void* (*call)(void*), void* data) {
  void* result = nullptr;
  int error = 0;
  heap_of(thread).world().block(mutator_of(thread), [&] {
    result = call(data);
    error = errno;
  });
  errno = error;
  return result;
}

void cow_thread_set_stack(cow_thread* thread, const void* lowest, const void* end) {
  Mutator& self = mutator_of(thread);
  self.stack = end != nullptr
                   ? StackBounds{address_of(lowest), align_down(address_of(end), kWordBytes)}
                   : self.own_stack;
}

cow_type cow_type_register(cow_heap* heap, const cow_type_info* info) {
  return with_lock(heap, [&](Heap& locked) { return locked.space().types().add(*info); });
}

cow_type cow_type_for_key(cow_heap* heap, uint32_t* key, const cow_type_info* info) {
  static constinit std::atomic<uint32_t> last_key = 0;
  uint32_t number = std::atomic_ref(*key).load();
  if (number == 0) std::atomic_ref(*key).compare_exchange_strong(number, ++last_key);
  number = std::atomic_ref(*key).load();
  return with_lock(heap,
                   [&](Heap& locked) { return locked.space().types().add_once(number, *info); });
}

void* cow_alloc_slowly(cow_thread* thread, cow_type type, size_t bytes) {
  return heap_of(thread).allocate(mutator_of(thread), type, bytes);
}

void cow_remember_far(cow_thread* thread, void* object, void** field) {
  const Block* block = heap_of(thread).space().find(address_of(object));
  if (block == nullptr) return;
  // A field outside its object is one that only the object's trace function can find.
  const bool inside = address_of(field) - address_of(object) < block->slot_size;
  if (inside) return mutator_of(thread).remember_soon(field);
  if (cow_is_watched(object)) watch::remember(address_of(object));
}

void cow_account_malloc(cow_heap* heap, ptrdiff_t bytes) { heap_of(heap).account_malloc(bytes); }

void cow_visit_weak(cow_visitor* visitor, void** field) { visitor_of(visitor).visit_weak(field); }

void cow_visit_ephemeron(cow_visitor* visitor, void** key, void** value) {
  visitor_of(visitor).visit_ephemeron(key, value);
}

void cow_visit_conservatively(cow_visitor* visitor, const void* begin, const void* end) {
  visitor_of(visitor).visit_conservatively(align_up(address_of(begin), kWordBytes),
                                           align_down(address_of(end), kWordBytes));
}

void cow_roots_add(cow_heap* heap, void** slots, size_t count) {
  with_lock(heap, [&](Heap& locked) { locked.roots().add(slots, count); });
}

void cow_roots_remove(cow_heap* heap, void** slots) {
  with_lock(heap, [&](Heap& locked) { locked.roots().remove(slots); });
}

void cow_roots_add_callback(cow_heap* heap, cow_trace trace, void* data) {
  with_lock(heap, [&](Heap& locked) { locked.roots().add_callback(trace, data); });
}

void cow_roots_remove_callback(cow_heap* heap, cow_trace trace, void* data) {
  with_lock(heap, [&](Heap& locked) { locked.roots().remove_callback(trace, data); });
}

void cow_pin(cow_heap* heap, void* object) {
  with_lock(heap, [&](Heap& locked) { locked.roots().pin(address_of(object)); });
}

void cow_unpin(cow_heap* heap, void* object) {
  with_lock(heap, [&](Heap& locked) { locked.roots().unpin(address_of(object)); });
}

void cow_collect(cow_thread* thread, cow_collection collection) {
  clear_stack_below();
  heap_of(thread).collect(mutator_of(thread), collection);
}

bool cow_collect_step(cow_thread* thread, size_t work) {
  return heap_of(thread).step(mutator_of(thread), work);
}

void cow_prepare_fork(cow_thread* thread) {
  clear_stack_below();
  heap_of(thread).prepare_fork(mutator_of(thread));
}

void cow_disable(cow_heap* heap) { heap_of(heap).change_disabled(1); }
void cow_enable(cow_heap* heap) { heap_of(heap).change_disabled(-1); }

void cow_profiler_enable(cow_heap* heap, bool enabled) {
  with_lock(heap, [&](Heap& locked) { locked.collector().journal().set_profiling(enabled); });
}

bool cow_hook_add(cow_heap* heap, cow_hook hook, void* data) {
  return with_lock(heap,
                   [&](Heap& locked) { return locked.collector().journal().add_hook(hook, data); });
}

void cow_hook_remove(cow_heap* heap, cow_hook hook, void* data) {
  with_lock(heap, [&](Heap& locked) { locked.collector().journal().remove_hook(hook, data); });
}

void cow_heap_verify(cow_thread* thread) {
  heap_of(thread).inspect(mutator_of(thread), [&] { heap_of(thread).collector().verify(); });
}
