// What the collector tells `cowherd run`. Only slow paths come here, and without a profiler they
// pay for one test of a pointer.
#pragma once

#include "allocator/profiler_hooks.h"
#include "collector/space.h"

namespace cowherd::gc::profiling {

/// Null without a profiler.
extern constinit const cowherd_profiler_hooks* hooks;

/// Comes before a heap's first allocation.
void connect();

/// The first of `slots` goes to the caller. Returns those that may become the stream's run.
/// Only under a profiler.
inline SlotRange allocating(cowherd_stream& stream, const Block& block, SlotRange slots) {
  return {slots.begin, slots.begin + hooks->allocating(&stream, block.address_of(slots.begin),
                                                       block.slot_size, slots.size())};
}

inline void allocating_large(const Block& block, const Type& type) {
  cowherd_stream alone{type.name, 0};
  if (hooks != nullptr) allocating(alone, block, {0, 1});
}

/// `dead` has a bit for each slot of one word of the block's bitmap.
inline void freeing(const Block& block, size_t word, uint64_t dead) {
  if (hooks != nullptr && dead != 0) {
    hooks->freeing(block.address_of(word * kWordBits), block.slot_size, dead);
  }
}

inline void freeing(Slot object) {
  freeing(*object.block, object.index / kWordBits, bit_of(object.index));
}

void freeing_all(const Space& space);

inline void moved(Slot from, Slot to) {
  if (hooks != nullptr) hooks->moved(from.address(), to.address(), from.block->slot_size);
}

inline void collected(cowherd_collection collection) {
  if (hooks != nullptr) hooks->collected(collection);
}

/// Whether a handler that would stop this thread must return instead, to be run again shortly.
inline bool puts_off(int signal_number) {
  return hooks != nullptr && hooks->puts_off(signal_number);
}

}  // namespace cowherd::gc::profiling
