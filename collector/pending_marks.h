// Marks that one of several threads has made but not yet published.
#pragma once

#include <array>
#include <atomic>

#include "allocator/bitmap.h"
#include "allocator/os/memory.h"

namespace cowherd::gc {

/// Neighbours tend to be marked together, so one atomic operation can publish many marks. Until it
/// does, another thread may mark and scan the same object, which does no harm.
class PendingMarks {
 public:
  /// Returns whether the bit was clear, as far as this thread can tell.
  bool claim(uint64_t& word, uint64_t bit) {
    if ((std::atomic_ref(word).load(std::memory_order_relaxed) & bit) != 0) return false;
    const uintptr_t index = address_of(&word) / sizeof word;
    Entry& entry = entries_[(index ^ index >> 4) % entries_.size()];
    if (entry.word != &word) {
      publish(entry);
      entry.word = &word;
    }
    return (std::exchange(entry.bits, entry.bits | bit) & bit) == 0;
  }

  void publish_all() {
    for (Entry& entry : entries_) publish(entry);
  }

 private:
  struct Entry {
    uint64_t* word = nullptr;
    uint64_t bits = 0;
  };

  static void publish(Entry& entry) {
    if (entry.bits == 0) return;
    std::atomic_ref(*entry.word).fetch_or(std::exchange(entry.bits, 0), std::memory_order_relaxed);
  }

  std::array<Entry, 16> entries_;
};

}  // namespace cowherd::gc
