// A span of objects of one type and size, and the side bits that say all there is to say of each.
#pragma once

#include <cowherd/gc.h>

#include "allocator/side_pool.h"
#include "allocator/span.h"
#include "collector/types.h"

namespace cowherd::gc {

/// The ages of 64 slots. Only a block that has young objects has these, so minor collections pass
/// over the rest, and write nothing for them.
struct Ages {
  uint64_t visited;  ///< A minor collection's marks. Between collections it equals `old`.
  uint64_t old;
  uint64_t once;   ///< Has survived one collection.
  uint64_t twice;  ///< Has survived two.
};

/// How a piece of marking work is scanned. It is kept in the low bits of the work's address.
enum ScanKind : uint8_t {
  kScanMask,          ///< The operand is a mask of words.
  kScanRange,         ///< The operand is a length in bytes.
  kScanConservative,  ///< The same, and any word may point into an object.
  kScanTrace,         ///< The operand is a cow_trace.
  kScanMaskAndTail,   ///< The operand is the Block.
  kScanReference,     ///< The address is that of an object not yet marked.
};

struct Work {
  uintptr_t tagged_address;
  uintptr_t operand;

  [[nodiscard]] ScanKind kind() const { return static_cast<ScanKind>(tagged_address % kWordBytes); }
  [[nodiscard]] uintptr_t address() const { return align_down(tagged_address, kWordBytes); }
};

struct Block : Span {
  enum Plane : size_t { kAllocated, kMarks, kDoomed, kPlanes };

  // What marking reads shares a cache line with the end of Span.
  Ages* ages;
  uintptr_t scan_operand;  ///< Zero when the objects hold no references.
  uint16_t scan_offset;    ///< From an object's start to its work's tagged address.
  uint16_t type;
  std::atomic<bool> pinned;  ///< During a compaction: nothing here may move.
  uint8_t quarantine;        ///< In verify mode: collections until freed slots are used again.
  bool zeroes : 1;           ///< Its type is not an uninitialized one.
  bool watches : 1;          ///< Its survivors are watched by the write barrier.
  bool active : 1;           ///< Every collection looks at it.
  bool taken : 1;            ///< A thread is allocating from it.
  bool finalizing : 1;       ///< It has doomed slots, and is kept from use until they are done.
  bool evacuated : 1;

  /// A major collection's marks: all clear, except from the start of marking until the sweep.
  [[nodiscard]] SlotBitmap marks() const { return {SidePool::in_plane(bits, kMarks), slot_count}; }
  /// Dead, and so not allocated, but not yet finalized.
  [[nodiscard]] SlotBitmap doomed() const {
    return {SidePool::in_plane(bits, kDoomed), slot_count};
  }

  [[nodiscard]] size_t word_count() const { return words_for(slot_count); }
  [[nodiscard]] uint64_t old_word(size_t word) const {
    return ages != nullptr ? ages[word].old : bits[word];
  }
  /// For an allocated slot.
  [[nodiscard]] bool is_young(SlotIndex slot) const {
    return ages != nullptr && (ages[slot / kWordBits].old & bit_of(slot)) == 0;
  }
  [[nodiscard]] unsigned age(SlotIndex slot) const {
    if (!is_young(slot)) return COW_OLD_AGE;
    const Ages& word = ages[slot / kWordBits];
    return (word.twice & bit_of(slot)) != 0 ? 2 : unsigned{(word.once & bit_of(slot)) != 0};
  }

  [[nodiscard]] Work work_for(SlotIndex slot) const {
    return {address_of(slot) + scan_offset, scan_operand};
  }
  /// The words of a type's mask that slots of this size have.
  [[nodiscard]] uint64_t clip(uint64_t mask) const {
    return mask & low_bits(std::min(slot_size / kWordBytes, kWordBits));
  }
};

static_assert(sizeof(Block) == 128);

/// Which objects a collection that has finished marking keeps.
struct Verdict {
  bool young_by_marks = false;  ///< Otherwise by what a minor collection visited.
  bool old_by_marks = false;    ///< Otherwise all of them.

  [[nodiscard]] uint64_t survivors(const Block& block, size_t word) const {
    const uint64_t old = block.old_word(word);
    const uint64_t marks = old_by_marks ? block.marks().word(word) : old;
    const uint64_t young =
        young_by_marks || block.ages == nullptr ? marks : block.ages[word].visited;
    return block.bits[word] & ((old & marks) | (~old & young));
  }
  [[nodiscard]] bool keeps(const Block& block, SlotIndex slot) const {
    return (survivors(block, slot / kWordBits) & bit_of(slot)) != 0;
  }
};

/// An allocated or free slot of a block, or nothing.
struct Slot {
  Block* block = nullptr;
  SlotIndex index = 0;

  explicit operator bool() const { return block != nullptr; }
  [[nodiscard]] uintptr_t address() const { return block->address_of(index); }
  [[nodiscard]] bool allocated() const {
    return block != nullptr && block->allocated().test(index);
  }
  [[nodiscard]] bool young() const { return block != nullptr && block->is_young(index); }
};

}  // namespace cowherd::gc
