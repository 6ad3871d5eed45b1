// A thread's attachment to a heap.
#pragma once

#include <pthread.h>

#include "collector/runs.h"
#include "collector/stack.h"
#include "collector/visitor.h"

namespace cowherd::gc {

class Heap;
struct Mutator;

/// The calling thread's attachments, one to each of its heaps, linked by next_of_thread.
Mutator*& attachments_of_this_thread();

struct Mutator : Runs {
  Mutator(Heap& its_heap, bool one_at_a_time);

  Heap& heap;
  pthread_t thread = pthread_self();
  size_t attachments = 1;
  Mutator** attachments_of_thread = &attachments_of_this_thread();
  Mutator* next_of_thread = nullptr;
  Mutator* next_of_heap = nullptr;

  StackBounds own_stack;
  StackBounds stack;
  /// While the thread is stopped: where its stack is in use from, saved registers included.
  uintptr_t stack_pointer = 0;
  void* sanitizer_stack = nullptr;  ///< Where AddressSanitizer keeps locals, if it does.
  /// Objects that the collector's own functions hold while they allocate. They count as stack
  /// words do, even when stacks are not scanned.
  MappedVector<uintptr_t> held;

  // Blocks that the thread works on without the lock, for a child that lacks the thread to put
  // back.
  Block* finalizing = nullptr;
  Block* clearing = nullptr;

  int disables = 0;        ///< Its calls of cow_disable that are still in force.
  size_t allocations = 0;  ///< Counted in stress mode only.

  /// Remembering takes atomic operations, each of which would wait for the cache miss of the store
  /// before it. So stores into large objects are remembered in batches.
  void remember_soon(void** field) {
    far_stores_[far_count_] = field;
    COW_KEEP_ORDER();
    if (++far_count_ == far_stores_.size()) remember_far_stores();
  }
  /// Leaves nothing with the thread that a collection must know of. Needs the heap's lock.
  void retire(Space& space) {
    remember_far_stores();
    Runs::retire(space);
  }

  /// While the thread is stopped.
  void visit_stack(Visitor& visitor) const;

  [[nodiscard]] bool stopped() const { return stack_pointer != 0; }
  [[nodiscard]] bool asked_to_stop() const {
    return __atomic_load_n(&stop_requested, __ATOMIC_RELAXED) != 0;
  }
  void ask_to_stop(bool asked) { __atomic_store_n(&stop_requested, asked, __ATOMIC_RELAXED); }

 private:
  void remember_far_stores();

  size_t far_count_ = 0;
  std::array<void**, 128> far_stores_;
};

inline Mutator& mutator_of(cow_thread* thread) { return static_cast<Mutator&>(*thread); }

}  // namespace cowherd::gc
