// Blocks that realloc has grown so large that each has a mapping to itself, which the kernel can
// move without copying. The kernel picks their addresses, so they are outside the page map.
#pragma once

#include <array>

#include "allocator/os/mutex.h"
#include "allocator/side_pool.h"

namespace cowherd::dropin {

/// Thread-safe. Its one lock is on no hot path: the kernel serializes these calls as well.
class MappedBlocks {
 public:
  /// A new block of `bytes` that starts with the `old_bytes` at `contents`, or null. If `movable`,
  /// those are whole pages of ours, and may be left zero.
  [[nodiscard]] void* create(size_t bytes, void* contents, size_t old_bytes, bool movable);

  // These abort on a block that is not here.
  [[nodiscard]] size_t size_of(const void* block);
  /// Null when out of memory.
  [[nodiscard]] void* resize(void* block, size_t bytes);
  void release(void* block);

  [[nodiscard]] size_t total_bytes();
  [[nodiscard]] os::Mutex& mutex() { return mutex_; }

 private:
  struct Record {
    Record* next;
    void* start;
    size_t bytes;
  };

  Record*& chain_of(const void* block);
  Record*& link_to(const void* block);
  void insert(Record& record, void* start, size_t bytes);
  Record& remove(const void* block);

  os::Mutex mutex_;
  SidePool records_;
  std::array<Record*, 251> chains_{};
  size_t total_bytes_ = 0;
};

}  // namespace cowherd::dropin
