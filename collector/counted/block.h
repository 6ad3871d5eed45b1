// A span of counted objects of one type and size, and the way from an address to its counts.
#pragma once

#include "allocator/page_map.h"
#include "collector/counted/count.h"
#include "collector/types.h"

namespace cowherd::counted {

/// A slot's `allocated` bit is also set while a thread has it at hand. Its count says if it is
/// live.
struct Block : Span {
  enum Plane : size_t { kStrong, kWeak, kPlanes };

  Count* counts;
  const gc::Type* type;
  uint32_t first_tally;  ///< During a search for cycles: where its tallies start, in 64s.
  uint8_t size_class;
  uint8_t way;    ///< Which of a thread's windows it uses.
  bool is_class;  ///< Of C++: see cow_counted_class_register.
  bool searched;  ///< For cycles.
};

static_assert(sizeof(Block) == 128);

extern PageMap page_map;
extern std::atomic<bool> page_map_is_open;

/// A slot of a block, or nothing.
struct Slot {
  Block* block = nullptr;
  SlotIndex index = 0;

  /// Any value may be asked about.
  static Slot of(const void* reference) {
    const uintptr_t address = address_of(reference);
    if (address % gc::kWordBytes != 0 || !page_map_is_open.load(std::memory_order_acquire)) {
      return {};
    }
    auto* found = static_cast<Block*>(page_map.find(address));
    return {found, found != nullptr ? found->slot_of(address) : 0};
  }

  explicit operator bool() const { return block != nullptr; }
  [[nodiscard]] uintptr_t address() const { return block->address_of(index); }
  [[nodiscard]] void* object() const { return reinterpret_cast<void*>(address()); }
  [[nodiscard]] Count& count() const { return block->counts[index]; }
  /// The weak references, and one more until the object has been destroyed. Its pages are never
  /// touched for objects that have none.
  [[nodiscard]] Count& weak_count() const {
    return block->counts[index + Block::kWeak * SidePool::kPlaneBytes / sizeof(Count)];
  }
};

}  // namespace cowherd::counted
