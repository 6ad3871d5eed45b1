// The process's one heap: the collector's core, with libgc's threads, roots and weak references.
#pragma once

#include "collector/boehm/finalizers.h"
#include "collector/boehm/links.h"
#include "collector/boehm/sizing.h"
#include "collector/boehm/static_roots.h"
#include "collector/boehm/world.h"
#include "collector/collector.h"
#include "collector/stats_file.h"

namespace cowherd::gc::boehm {

struct Usage {
  size_t heap_bytes;
  size_t free_bytes;
  size_t unmapped_bytes;
  size_t bytes_since_collection;
  size_t total_bytes;
};

class Heap {
 public:
  explicit Heap(const Settings& settings);

  [[nodiscard]] os::Mutex& lock() { return lock_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Space& space() { return space_; }
  [[nodiscard]] Collector& collector() { return collector_; }
  [[nodiscard]] const StatsFile& stats_file() const { return stats_file_; }
  /// Without the lock, the figures may be a little stale.
  [[nodiscard]] Usage usage();

  // These take the lock.

  /// Null when there is no memory. `bytes` is a multiple of the granule, and not zero.
  [[nodiscard]] void* allocate(Kind kind, size_t bytes);
  /// A small object stays allocated until the next collection.
  void free(Block& block, void* object);
  void collect(bool returning_memory);
  /// Returns whether it did.
  bool collect_if_due();
  /// Returns how many there were.
  int run_finalizers();

  // These need the lock.

  void expand(size_t bytes);
  void set_limit(size_t bytes) { settings_.heap_limit = bytes; }
  void add_displacement(size_t bytes) { displacement_ = std::max(displacement_, bytes); }
  void remove_thread(Thread& thread);
  void before_fork();
  /// During a collection, for the program's functions that report roots.
  [[nodiscard]] Visitor& root_visitor() const;

  Kinds& kinds() { return kinds_; }
  World world;
  StaticRoots roots;
  Links short_links;  ///< Cleared before finalizers can bring their targets back.
  Links long_links;
  Finalizers finalizers;
  Callback on_collection_start = nullptr;
  std::atomic<bool> threads_allowed = false;

 private:
  [[nodiscard]] void* allocate_locked(Supply& supply, Kind kind, size_t bytes, bool last_resort);
  void charge(size_t bytes);
  void collect_locked(bool returning_memory = false);
  void collect_while_stopped();
  void retire(Supply& supply);
  void visit_roots(Visitor& visitor);
  void after_marking(Marker& marker);
  void resize(size_t capacity_before);
  void after_collection();

  os::Mutex lock_;
  Settings settings_;
  StatsFile stats_file_;
  Space space_;
  Kinds kinds_;
  Collector collector_;
  Supply shared_supply_;           ///< For the threads that are not registered.
  MappedVector<uintptr_t> freed_;  ///< Freed or spare, and allocated until the next collection.
  Visitor* root_visitor_ = nullptr;
  StackBounds unregistered_stack_;  ///< In use by a collecting thread that is not registered.
  size_t displacement_ = 0;
  size_t least_step_;
  Effort effort_;  ///< Of the last collection.
  size_t root_bytes_ = 0;
  size_t total_bytes_ = 0;
  size_t largest_request_ = 0;           ///< Since the last trim.
  std::atomic<size_t> allocations_ = 0;  ///< Counted in stress mode only.
};

extern constinit std::atomic<Heap*> the_heap;
/// What is added to a request before it is rounded down to the granule.
extern constinit size_t padding;
/// This thread took the heap's lock through libgc's interface, as some do in order to fork.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local bool program_holds_lock;

[[gnu::cold]] Heap& start_heap();

/// The first call makes it, and registers the calling thread.
inline Heap& heap() {
  Heap* started = the_heap.load(std::memory_order_acquire);
  return started != nullptr ? *started : start_heap();
}

/// `stack_end` is null for the end of the stack that the thread was started on.
Result register_this_thread(void* stack_end);
void unregister_this_thread();

}  // namespace cowherd::gc::boehm
