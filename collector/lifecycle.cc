// Creating and destroying heaps, attaching and detaching threads, and fork and exit.
#include <new>

#include "allocator/os/at_fork.h"
#include "collector/heap.h"
#include "collector/last_error.h"
#include "collector/statistics.h"
#include "collector/watch.h"

namespace cowherd::gc {
namespace {

/// Guards the list of heaps. Taken before any heap's lock.
constinit os::Mutex heaps_lock;
constinit Heap* heaps = nullptr;
constinit pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
constinit bool is_set_up = false;
constinit pthread_key_t exit_key;

template <typename T>
size_t mapped_size() {
  return align_up(sizeof(T), os::page_size());
}
template <typename T, typename... Arguments>
T* create(Arguments&&... arguments) {
  void* memory = os::map(mapped_size<T>());
  return memory != nullptr ? new (memory) T(arguments...) : nullptr;
}
template <typename T>
void destroy(T& object) {
  object.~T();
  os::unmap(&object, mapped_size<T>());
}

void detach(Mutator& self) {
  {
    const os::Locked locked(self.heap.lock());
    self.heap.remove_thread(self);
    // They would keep a process alive whose own threads have all ended.
    if (self.heap.world().size() == 0) self.heap.collector().team().dismiss();
  }
  Mutator** link = &attachments_of_this_thread();
  while (*link != nullptr && *link != &self) link = &(*link)->next_of_thread;
  if (*link == nullptr) os::fatal("a cow_thread was detached by another thread than its own");
  *link = self.next_of_thread;
  destroy(self);
}

void detach_from_all(void* /*unused*/) {
  while (Mutator* self = attachments_of_this_thread()) detach(*self);
}

// A fork stops no thread. The others allocate and run barriers in an order that leaves the heap
// sound at every instant, which is all that the child gets of them.
void before_fork() {
  heaps_lock.lock();
  for (Heap* heap = heaps; heap != nullptr; heap = heap->next) {
    heap->lock().lock();
    if (Mutator* self = heap->this_thread()) self->retire(heap->space());
    heap->collector().before_fork();
  }
}

void forget_other_threads(Heap& heap) {
  heap.world().after_fork_in_child();
  const Mutator* self = heap.this_thread();
  for (Mutator* each = heap.world().first(); each != nullptr;) {
    Mutator& other = *std::exchange(each, each->next_of_heap);
    if (&other == self) continue;
    heap.forget_thread(other);
    destroy(other);
  }
}

template <bool in_child>
void after_fork() {
  for (Heap* heap = heaps; heap != nullptr; heap = heap->next) {
    heap->collector().after_fork(in_child);
    if (in_child) forget_other_threads(*heap);
    heap->lock().unlock();
  }
  heaps_lock.unlock();
}

void set_up() {
  is_set_up = pthread_key_create(&exit_key, detach_from_all) == 0 &&
              os::at_fork(before_fork, after_fork<false>, after_fork<true>);
}

/// Before the program's constructors, so that its own fork handlers may use a heap.
[[gnu::constructor(101)]] void set_up_early() { pthread_once(&set_up_once, set_up); }

[[gnu::destructor]] void write_stats_at_exit() {
  const os::Locked locked(heaps_lock);
  for (Heap* heap = heaps; heap != nullptr; heap = heap->next) append_to_stats_file(*heap);
}

}  // namespace
}  // namespace cowherd::gc

using namespace cowherd;
using namespace cowherd::gc;

cow_heap* cow_heap_create(const cow_heap_options* options) {
  const std::optional<Settings> settings = read_settings(options);
  if (!settings) return nullptr;
  pthread_once(&set_up_once, set_up);
  const os::Locked locked(heaps_lock);
  Heap* heap = is_set_up && watch::open() ? create<Heap>(*settings) : nullptr;
  if (heap == nullptr || !heap->space().open()) {
    if (heap != nullptr) destroy(*heap);
    fail("cannot create a heap: out of memory");
    return nullptr;
  }
  heap->next = std::exchange(heaps, heap);
  return heap;
}

void cow_heap_destroy(cow_heap* handle) {
  if (handle == nullptr) return;
  Heap& heap = heap_of(handle);
  append_to_stats_file(heap);
  cow_thread* self = cow_thread_attach(handle);
  {
    const os::Locked locked(heap.lock());
    if (heap.world().size() > (self != nullptr ? 1 : 0)) {
      os::fatal("cow_heap_destroy: another thread is still attached");
    }
  }
  if (self != nullptr) {
    heap.finalize_all(mutator_of(self));
    detach(mutator_of(self));
  }
  {
    const os::Locked locked(heaps_lock);
    Heap** link = &heaps;
    while (*link != &heap) link = &(*link)->next;
    *link = heap.next;
  }
  profiling::freeing_all(heap.space());
  for (const Segment* at = heap.space().pages().segments().first(); at != nullptr; at = at->next) {
    watch::purge(at->start, at->bytes);
  }
  destroy(heap);
}

cow_thread* cow_thread_attach(cow_heap* handle) {
  Heap& heap = heap_of(handle);
  if (Mutator* self = heap.this_thread()) {
    ++self->attachments;
    return self;
  }
  StackBounds stack;
  if (heap.settings().scan_stacks == COW_ON && !find_stack(stack)) {
    fail("cannot attach a thread: its stack cannot be found; is /proc mounted?");
    return nullptr;
  }
  Mutator* self = pthread_setspecific(exit_key, &exit_key) == 0
                      ? create<Mutator>(heap, heap.settings().stress != 0)
                      : nullptr;
  if (self == nullptr) {
    fail("cannot attach a thread: out of memory");
    return nullptr;
  }
  self->stack = self->own_stack = stack;
  self->next_of_thread = std::exchange(attachments_of_this_thread(), self);
  const os::Locked locked(heap.lock());
  heap.add_thread(*self);
  return self;
}

void cow_thread_detach(cow_thread* thread) {
  if (thread != nullptr && --mutator_of(thread).attachments == 0) detach(mutator_of(thread));
}
