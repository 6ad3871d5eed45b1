// Disappearing links: words that are cleared when an object dies.
#pragma once

#include "collector/address_table.h"
#include "collector/boehm/interface.h"
#include "collector/space.h"

namespace cowherd::gc::boehm {

/// After marking: whether the address is in the heap, and not in an object that is marked.
inline bool is_dead(const Space& space, uintptr_t address) {
  const Slot object = space.slot_at(address);
  return object && !object.block->marks().test(object.index);
}

/// Guarded by the heap's lock.
class Links {
 public:
  /// About what one costs in the table.
  static constexpr size_t kBytesEach = 4 * sizeof(AddressTable::Entry);

  [[nodiscard]] Result add(void** link, const void* target);
  [[nodiscard]] Result move(void** link, void** new_link);
  /// Returns whether the link was registered.
  bool remove(void** link);

  // These come after marking.

  /// Clears and forgets the links whose targets are dead.
  void clear_if_target_died(const Space& space);
  /// Forgets the links that lie in dead objects.
  void forget_if_holder_died(const Space& space);

 private:
  AddressTable targets_;  ///< By link.
};

}  // namespace cowherd::gc::boehm
