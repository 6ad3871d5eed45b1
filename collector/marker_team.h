// Threads that help with marking once it has gone on long enough to be worth waking them.
#pragma once

#include <pthread.h>

#include "allocator/os/mutex.h"
#include "collector/marker.h"

namespace cowherd::gc {

/// The threads start when they are first wanted, and so again in a forked child.
class MarkerTeam {
 public:
  /// `markers` counts the collecting thread.
  MarkerTeam(const Space& space, size_t markers) : space_(space), wanted_helpers_(markers - 1) {}
  MarkerTeam(const MarkerTeam&) = delete;
  MarkerTeam& operator=(const MarkerTeam&) = delete;
  ~MarkerTeam() { dismiss(); }

  /// Ends the threads, until they are next wanted.
  void dismiss();

  /// For a caller that may stop a thread inside malloc, after which none could be started.
  void start_early() {
    if (!started_) start_helpers();
  }

  /// While the team rests, the leader marks alone.
  void set_resting(bool resting) { resting_ = resting; }

  /// Returns when the leader's work, and all that it leads to, is done.
  void drain(Marker& leader);

  void before_fork() { lock_.lock(); }
  void after_fork(bool in_child);

 private:
  struct Helper;

  void start_helpers();
  void forget_helpers();
  void help(Marker& marker);
  void work(Marker& marker);
  void wait_for_news();
  void announce();

  const Space& space_;
  size_t wanted_helpers_;
  MappedVector<Helper*> helpers_;
  bool started_ = false;
  bool resting_ = false;

  os::Mutex lock_;  ///< Guards what follows. Taken after the heap's lock, or alone.
  os::Condition news_;
  std::atomic<unsigned> news_count_ = 0;
  std::atomic<bool> hungry_ = false;  ///< Some thread has no work, and none is on offer.
  Marker::Mode mode_;
  size_t working_ = 0;
  bool quitting_ = false;
  WorkStack offered_;
};

}  // namespace cowherd::gc
