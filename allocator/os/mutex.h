// A lock that needs no constructor, no allocation and no libstdc++.
#pragma once

#include <pthread.h>

namespace cowherd::os {

/// Spins briefly before it sleeps. It has no owner, so a forked child may unlock what its parent
/// locked before the fork.
class Mutex {
 public:
  constexpr Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  void lock() { pthread_mutex_lock(&mutex_); }
  [[nodiscard]] bool try_lock() { return pthread_mutex_trylock(&mutex_) == 0; }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  friend class Condition;
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

class [[nodiscard]] Locked {
 public:
  explicit Locked(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

class Condition {
 public:
  constexpr Condition() = default;
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;

  /// Not a point of cancellation, at which a thread would end with the lock held.
  void wait(Mutex& held) {
    int state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_cond_wait(&condition_, &held.mutex_);
    pthread_setcancelstate(state, nullptr);
  }
  void notify_all() { pthread_cond_broadcast(&condition_); }
  /// For a forked child, in which the waiting threads no longer exist.
  void forget_waiters() { condition_ = PTHREAD_COND_INITIALIZER; }

 private:
  pthread_cond_t condition_ = PTHREAD_COND_INITIALIZER;
};

}  // namespace cowherd::os
