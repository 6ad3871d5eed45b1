// Making the heap, registering threads, and fork and exit.
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "allocator/os/at_fork.h"
#include "allocator/os/fatal.h"
#include "allocator/os/keep_errno.h"
#include "allocator/os/size_text.h"
#include "collector/boehm/heap.h"
#include "collector/boehm/stacks.h"
#include "collector/watch.h"

namespace cowherd::gc::boehm {

constinit std::atomic<Heap*> the_heap = nullptr;
constinit size_t padding = kGranule;
constinit thread_local bool program_holds_lock = false;

namespace {

constexpr size_t kInitialSize = kMiB;
constexpr size_t kLeastStep = 512 * kKiB;
constexpr size_t kMostMarkers = 64;

constinit pthread_key_t exit_key;
/// Whether there was a heap when this thread began to fork.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool fork_has_heap = false;

/// Mapped, since the library's own data is scanned for roots.
template <typename T, typename Argument>
T* create(const Argument& argument) {
  void* memory = os::map(align_up(sizeof(T), os::page_size()));
  if (memory == nullptr) os::fatal("out of memory for the collector's own tables");
  return new (memory) T(argument);
}

void destroy(Thread& thread) {
  thread.~Thread();
  os::unmap(&thread, align_up(sizeof(Thread), os::page_size()));
}

/// One of libgc's variables, or zero. As there, a bad value is ignored with a warning.
size_t variable(const char* name) {
  const char* text = secure_getenv(name);
  if (text == nullptr || *text == '\0') return 0;
  const std::optional<size_t> value = parse_size(text);
  if (value && *value <= PageHeap::kLargestRequest) return *value;
  std::fprintf(stderr, "cowherd: %s is ignored: it must be a number such as 4, 64k or 1G\n", name);
  return 0;
}

/// The default, or else zero to leave the field to the variable.
template <typename T>
T unless_set(const char* name, T value) {
  const char* text = secure_getenv(name);
  return text != nullptr && *text != '\0' ? T{} : value;
}

Settings choose_settings() {
  cow_heap_options options{};
  options.generational = options.verify = options.move_all = COW_OFF;
  options.initial_size = variable("GC_INITIAL_HEAP_SIZE");
  if (options.initial_size == 0) {
    options.initial_size = unless_set("COWHERD_GC_INITIAL_SIZE", kInitialSize);
  }
  options.growth_factor = unless_set("COWHERD_GC_GROWTH_FACTOR", 1.0);
  options.growth_step = unless_set("COWHERD_GC_GROWTH_STEP", kLeastStep);
  options.heap_limit = variable("GC_MAXIMUM_HEAP_SIZE");
  options.markers = std::min(variable("GC_MARKERS"), kMostMarkers);
  if (const size_t divisor = variable("GC_FREE_SPACE_DIVISOR")) GC_free_space_divisor = divisor;
  if (secure_getenv("GC_DONT_GC") != nullptr) ++GC_dont_gc;
  if (secure_getenv("GC_ALL_INTERIOR_POINTERS") != nullptr) GC_all_interior_pointers = 1;
  const std::optional<Settings> settings = read_settings(&options);
  if (!settings) _Exit(EXIT_FAILURE);  // It has said which variable is wrong.
  return *settings;
}

Thread& add_this_thread(Heap& started, void* stack_end) {
  Thread& self = *create<Thread>(started.settings().stress != 0);
  self.own_stack = find_own_stack();
  self.own_stack_end = static_cast<char*>(stack_end ? stack_end : field_at(self.own_stack.end));
  pthread_setspecific(exit_key, field_at(1));
  const os::Locked locked(started.lock());
  this_thread = &self;
  started.world.add(self);
  return self;
}

/// Waits for the last round of destructors, since the program's own may still use the heap.
void on_thread_exit(void* round) {
  if (address_of(round) == PTHREAD_DESTRUCTOR_ITERATIONS) return unregister_this_thread();
  pthread_setspecific(exit_key, field_at(address_of(round) + 1));
}

void before_fork() {
  fork_has_heap = the_heap.load(std::memory_order_acquire) != nullptr;
  if (!fork_has_heap) return;
  if (!program_holds_lock) heap().lock().lock();
  heap().before_fork();
}

template <bool in_child>
void after_fork() {
  if (!fork_has_heap) return;
  heap().collector().after_fork(in_child);
  for (Thread* each = heap().world.first(); in_child && each != nullptr;) {
    Thread& other = *std::exchange(each, each->next);
    if (&other == this_thread) continue;
    heap().remove_thread(other);
    destroy(other);
  }
  if (!program_holds_lock) heap().lock().unlock();
}

[[gnu::constructor]] void install_fork_handlers() {
  if (!os::at_fork(before_fork, after_fork<false>, after_fork<true>)) {
    os::fatal("out of memory for the collector's fork handlers");
  }
}

void start() {
  const os::KeepErrno keep;
  Heap& started = *create<Heap>(choose_settings());
  if (!watch::open() || !started.space().open() ||
      pthread_key_create(&exit_key, on_thread_exit) != 0) {
    os::fatal("out of memory for the collector's own tables");
  }
  GC_set_all_interior_pointers(GC_all_interior_pointers);
  Thread& self = add_this_thread(started, GC_stackbottom);
  GC_stackbottom = self.own_stack_end;
  self.stack_end = &GC_stackbottom;
  the_heap.store(&started, std::memory_order_release);
}

// Without the lock, which this thread holds if it exits from one of the program's callbacks.
[[gnu::destructor]] void write_stats_at_exit() {
  Heap* started = the_heap.load(std::memory_order_acquire);
  if (started == nullptr || !started->stats_file().wanted()) return;
  started->stats_file().append(take_stats(started->collector(), started->space()));
}

}  // namespace

Heap& start_heap() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return *the_heap.load(std::memory_order_acquire);
}

Result register_this_thread(void* stack_end) {
  Heap& started = heap();
  if (this_thread != nullptr) return kDuplicate;
  add_this_thread(started, stack_end);
  return kSuccess;
}

void unregister_this_thread() {
  if (this_thread == nullptr) return;
  // With the lock, since a child forked meanwhile would keep the mapping for ever.
  const os::Locked locked(heap().lock());
  heap().remove_thread(*this_thread);
  destroy(*std::exchange(this_thread, nullptr));
}

}  // namespace cowherd::gc::boehm
