// One object's count: 16 bits in a side table, and the rest in an overflow table.
#pragma once

#include <sys/single_threaded.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "allocator/os/mutex.h"

namespace cowherd::counted {

/// Guards the overflow table. No other lock is taken under it.
extern os::Mutex overflow_lock;

/// Zero when zeroed. The part that is held here is zero only when the whole count is.
class Count {
 public:
  /// For a count that no other thread can see.
  void start() { word_.store(1, std::memory_order_relaxed); }
  /// For the same: makes it zero, whatever it was.
  void clear();

  /// Fails if the count is zero, unless `from_zero`.
  bool increment(bool from_zero = false) {
    for (uint16_t word = word_.load(std::memory_order_relaxed);;) {
      if ((word & kHeld) == 0 && !from_zero) return false;
      if ((word & kHeld) == kHeld) [[unlikely]] {
        word = spill();
      } else if (replace(word, word + 1)) {
        return true;
      }
    }
  }

  /// Returns whether the count has become zero.
  bool decrement() {
    uint16_t word = word_.load(std::memory_order_acquire);
    if (word == 1) {  // No other thread has a reference, or a weak one to get one from.
      word_.store(0, std::memory_order_relaxed);
      return true;
    }
    while (true) {
      if ((word & kHeld) == 0) [[unlikely]] {
        released_too_often();
      } else if ((word & (kSpilled | kHeld)) == (kSpilled | 1)) [[unlikely]] {
        word = borrow();
      } else if (replace(word, word - 1)) {
        return (word & kHeld) == 1;
      }
    }
  }

  [[nodiscard]] size_t value() const {
    const uint16_t word = word_.load(std::memory_order_acquire);
    return (word & kSpilled) != 0 ? value_with_overflow() : word & kHeld;
  }

  /// Whether a weak reference to the object has ever been made.
  [[nodiscard]] bool weakly_held() const {
    return (word_.load(std::memory_order_relaxed) & kWeaklyHeld) != 0;
  }
  /// Returns whether this call changed it.
  bool set_weakly_held() {
    return !weakly_held() && (word_.fetch_or(kWeaklyHeld) & kWeaklyHeld) == 0;
  }

 private:
  static constexpr uint16_t kWeaklyHeld = 1 << 15;
  static constexpr uint16_t kSpilled = 1 << 14;
  static constexpr uint16_t kHeld = kSpilled - 1;
  /// What moves to or from the overflow table at once, so that a count must go far to move again.
  static constexpr uint16_t kBatch = kSpilled / 2;

  /// On failure, `seen` becomes what the word is now.
  bool replace(uint16_t& seen, uint16_t wanted) {
    if (__libc_single_threaded == 0) {
      return word_.compare_exchange_strong(seen, wanted, std::memory_order_acq_rel);
    }
    word_.store(wanted, std::memory_order_relaxed);
    return true;
  }

  // Each of these two tries once, and returns the word to go on with.
  uint16_t spill();
  uint16_t borrow();
  [[nodiscard]] size_t value_with_overflow() const;
  [[noreturn]] static void released_too_often();

  std::atomic<uint16_t> word_;
};

static_assert(sizeof(Count) == 2);

}  // namespace cowherd::counted
