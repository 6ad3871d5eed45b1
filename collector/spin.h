// The clock, and a short wait that does not sleep.
#pragma once

#include <cstdint>
#include <ctime>

#include "allocator/os/mutex.h"

namespace cowherd::gc {

inline uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

/// Lets go of the lock until `done()` holds, or for as long as sleeping and waking would take.
template <typename Done>
void spin_unlocked(os::Mutex& held, Done done) {
  constexpr uint64_t kSpinNs = 50'000;
  held.unlock();
  for (const uint64_t start = now_ns(); !done() && now_ns() - start < kSpinNs;) {
  }
  held.lock();
}

}  // namespace cowherd::gc
