// A heap's threads, and stopping them at safepoints.
#pragma once

#include "allocator/os/mutex.h"
#include "collector/mutator.h"
#include "collector/stack.h"

namespace cowherd::gc {

class World {
 public:
  /// The heap's lock. A thread that waits for others to stop does not hold it, so a fork, which
  /// takes it, never has to wait for a safepoint.
  [[nodiscard]] os::Mutex& lock() { return lock_; }

  // These take the lock.

  /// Counts the thread as stopped while `body` runs without the lock.
  template <typename Body>
  void block(Mutator& self, Body body) {
    with_registers_saved([&](uintptr_t stack_pointer) {
      leave_unlocked(self, stack_pointer);
      body();
      const os::Locked locked(lock_);
      wait_to_join(self);
      rejoin(self);
    });
  }

  /// Waits for any pause that another thread has asked for. Then, if `wanted()`, stops the other
  /// threads and calls `body`. Both are called with the lock.
  template <typename Wanted, typename Body>
  void stop_if(Mutator& self, Wanted wanted, Body body) {
    with_registers_saved([&](uintptr_t stack_pointer) {
      // Two threads that share two heaps might otherwise each wait for the other.
      leave_other_heaps(self, stack_pointer);
      {
        const os::Locked locked(lock_);
        leave(self, stack_pointer);
        wait_until_resumed();
        if (wanted()) {
          stop_others();
          body();
          resume_others();
        }
        rejoin(self);
      }
      rejoin_other_heaps(stack_pointer);
    });
  }

  void park(Mutator& self) {
    stop_if(
        self, [] { return false; }, [] {});
  }

  // These need the lock.

  void add(Mutator& mutator);
  void remove(Mutator& mutator);
  [[nodiscard]] Mutator* first() const { return first_; }
  [[nodiscard]] size_t size() const { return size_; }
  /// Forgets the waiting of threads that the child does not have.
  void after_fork_in_child();

 private:
  void leave(Mutator& self, uintptr_t stack_pointer);
  void leave_unlocked(Mutator& self, uintptr_t stack_pointer);
  void rejoin(Mutator& self);
  void wait_until_resumed();
  void wait_to_join(const Mutator& self);
  void stop_others();
  void resume_others();
  static void leave_other_heaps(const Mutator& self, uintptr_t stack_pointer);
  static void rejoin_other_heaps(uintptr_t stack_pointer);

  os::Mutex lock_;
  os::Condition all_stopped_;
  os::Condition resumed_;
  Mutator* first_ = nullptr;
  size_t size_ = 0;
  std::atomic<size_t> running_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace cowherd::gc
