// One thread's allocation: a run of free slots for each type and size that it uses.
#pragma once

#include <cowherd/gc.h>

#include "collector/profiling.h"
#include "collector/space.h"

namespace cowherd::gc {

class Runs : public cow_thread {
 public:
  /// `one_at_a_time` sends every allocation to the slow path.
  explicit Runs(bool one_at_a_time) : cow_thread{}, one_at_a_time_(one_at_a_time) {}

  /// Takes a slot of the block that the thread already has for the purpose, or returns null. It
  /// needs no lock. This search of the bitmap is all the sweeping that a dead object gets.
  [[nodiscard]] void* allocate(cow_type type, SizeClass size_class);

  /// The bytes made ready since the last call of `take_uncharged`.
  [[nodiscard]] size_t uncharged() const { return uncharged_; }
  size_t take_uncharged() { return std::exchange(uncharged_, 0); }

  // The rest need the heap's lock.

  /// Swaps the block for one with a slot to fill. False when there is no memory.
  [[nodiscard]] bool renew(Space& space, Type& type, SizeClass size_class, bool even_nearly_full);
  /// Gives every block back, with the slots that were made ready but not used.
  void retire(Space& space);

 private:
  [[nodiscard]] cow_run& run_for(cow_type type, SizeClass size_class) const {
    return reinterpret_cast<cow_run*>(table_.data())[size_class * size_t{type_limit} + type];
  }
  /// Under a profiler the table has a second half, with an entry for each run.
  [[nodiscard]] cowherd_stream& stream_of(cow_run& run) const {
    return *reinterpret_cast<cowherd_stream*>(&run + kSizeClasses * size_t{type_limit});
  }
  [[nodiscard]] bool make_room_for(Space& space, cow_type type);
  [[nodiscard]] bool extend(cow_run& run);

  bool one_at_a_time_;
  size_t uncharged_ = 0;
  os::Mapping table_;
  MappedVector<cow_run*> in_use_;  ///< The runs whose slot_size is not zero.
};

/// Zeroes free slots, unless their type needs none of that, and marks them allocated.
void make_ready(Block& block, SlotRange slots);

}  // namespace cowherd::gc
