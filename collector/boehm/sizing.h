// How much room the heap leaves to allocate in between collections.
#pragma once

#include "collector/space.h"

namespace cowherd::gc::boehm {

/// What a collection had to do.
struct Effort {
  size_t scanned_bytes = 0;  ///< Of the live objects that may hold pointers.
  size_t atomic_bytes = 0;
  size_t root_bytes = 0;
};

/// For a heap that has just been swept.
[[nodiscard]] Effort measure_effort(const Space& space, size_t root_bytes);

/// `capacity` is what the heap had before the collection.
[[nodiscard]] size_t room_after(const Effort& effort, size_t capacity);

/// Whether other threads would make the next collection shorter by more than they cost.
[[nodiscard]] bool is_worth_sharing(const Effort& effort, bool threads_expected);

}  // namespace cowherd::gc::boehm
