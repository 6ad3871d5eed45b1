// The registered threads, and stopping them by signal.
#pragma once

#include "collector/boehm/thread.h"

namespace cowherd::gc::boehm {

struct ThreadResult {
  pthread_t thread;
  void* value;
};

/// Guarded by the heap's lock.
class World {
 public:
  /// May be changed until a second thread is added.
  static int signal_number;

  void add(Thread& thread);
  void remove(Thread& thread);
  [[nodiscard]] Thread* first() const { return first_; }
  [[nodiscard]] bool has_others() const {
    return first_ != nullptr && (first_ != this_thread || first_->next != nullptr);
  }

  /// Returns when no other thread is running, or is in the middle of allocating. They may hold any
  /// lock but the heap's, malloc's included.
  void stop_others();
  void resume_others();

  /// Of the threads that have ended and wait to be joined. These are roots.
  MappedVector<ThreadResult> results;

 private:
  Thread* first_ = nullptr;
  bool handling_ = false;
  bool any_stopped_ = false;
};

}  // namespace cowherd::gc::boehm
