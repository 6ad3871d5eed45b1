// A heap as the embedder sees it: its parts, and the slow path of allocation that drives them.
#pragma once

#include <climits>

#include "collector/collector.h"
#include "collector/stats_file.h"
#include "collector/weak_objects.h"
#include "collector/world.h"

struct cow_heap {};

namespace cowherd::gc {

class Heap : public cow_heap {
 public:
  explicit Heap(const Settings& settings);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const StatsFile& stats_file() const { return stats_file_; }
  [[nodiscard]] os::Mutex& lock() { return world_.lock(); }
  [[nodiscard]] World& world() { return world_; }
  [[nodiscard]] Space& space() { return space_; }
  [[nodiscard]] RegisteredRoots& roots() { return roots_; }
  [[nodiscard]] Collector& collector() { return collector_; }
  [[nodiscard]] WeakObjects& weak_objects() { return weak_objects_; }

  // These take the lock.

  [[nodiscard]] void* allocate(Mutator& self, cow_type type, size_t bytes);
  void collect(Mutator& self, cow_collection collection);
  [[nodiscard]] bool step(Mutator& self, size_t work);
  void prepare_fork(Mutator& self);
  void change_disabled(int by);
  void account_malloc(ptrdiff_t bytes);
  /// Finalizes every object, for the heap's end.
  void finalize_all(Mutator& self);

  /// Calls `body` with the lock held, the threads stopped, and every slot either used or free.
  template <typename Body>
  void inspect(Mutator& self, Body body) {
    world_.stop_if(
        self, [] { return true; },
        [&] {
          retire_runs();
          body();
        });
  }

  // These need the lock.

  void visit_roots(Visitor& visitor);
  void add_thread(Mutator& mutator);
  void remove_thread(Mutator& mutator);
  /// Removes a thread that a forked child does not have, and that will so never call cow_enable.
  void forget_thread(Mutator& mutator);
  /// The calling thread's attachment, or null.
  [[nodiscard]] Mutator* this_thread() const;

  Heap* next = nullptr;  ///< In the list of the process's heaps.

 private:
  template <typename Wanted, typename Body>
  void pause_if(Mutator& self, Wanted wanted, Body body);
  template <typename Body>
  void pause(Mutator& self, Body body);
  void retire_runs();
  void pace(Mutator& self, size_t coming_bytes);
  [[nodiscard]] bool pause_due();
  void do_what_is_due(size_t allocated_bytes);
  void stress(Mutator& self);
  void* allocate_in_new_block(Mutator& self, cow_type type, size_t bytes, bool even_nearly_full);
  void* allocate_after_collecting(Mutator& self, cow_type type, size_t bytes);
  void run_finalizers(Mutator& self);

  Settings settings_;
  StatsFile stats_file_;
  World world_;
  Space space_;
  RegisteredRoots roots_;
  WeakObjects weak_objects_;
  int disabled_ = 0;
  bool ending_ = false;  ///< Every object is doomed, and a collection would doom some again.
  Collector collector_;
};

inline Heap& heap_of(cow_heap* heap) { return static_cast<Heap&>(*heap); }

}  // namespace cowherd::gc
