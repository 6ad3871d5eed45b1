// The marking loop. Weak references are in marker_weak.cc.
#include "collector/marker.h"

#include <array>

#include "collector/conservative_loop.h"

namespace cowherd::gc {

template <Scope scope, bool shared>
class MarkLoop {
 public:
  static void install(Marker& marker) {
    marker.visit = [](cow_visitor* self, void** field) {
      ++static_cast<Marker&>(*self).visits_;
      mark<false>(static_cast<Marker&>(*self), load(field));
    };
    marker.drain_ = drain;
    marker.scan_conservatively_ = scan_conservatively;
  }

  template <bool conservative>
  [[gnu::always_inline]] static void mark(Marker& marker, uintptr_t reference) {
    if (reference == 0 || (!conservative && reference % kWordBytes != 0)) return;
    Block* block = marker.space_.find(reference);
    if (block == nullptr) return;
    const SlotIndex slot = block->slot_of(reference);
    if constexpr (conservative) {
      if (!block->allocated().test(slot)) return;
      if (marker.mode_.pins) block->pinned.store(true, std::memory_order_relaxed);
    }
    if constexpr (scope == Scope::kYoung) {
      if (block->ages == nullptr ||
          !claim(marker, *block, block->ages[slot / kWordBits].visited, slot)) {
        if (marker.old_marker_ != nullptr) pass_on(*marker.old_marker_, reference);
        return;
      }
    } else {
      if (scope == Scope::kOld && block->is_young(slot)) return;
      if (!claim(marker, *block, block->marks().word(slot / kWordBits), slot)) return;
    }
    if (block->scan_operand != 0) {
      marker.push({start_of(*block, slot, reference) + block->scan_offset, block->scan_operand});
    }
    if (marker.waiting_ != nullptr) [[unlikely]] {
      marker.wake_values_of(block->address_of(slot));
    }
  }

  /// The same as `mark`, for several slots of one word.
  static void mark_slots(Marker& marker, Block& block, size_t word, uint64_t slots) {
    if constexpr (scope == Scope::kYoung) {
      if (marker.old_marker_ != nullptr) {
        MarkLoop<Scope::kOld, false>::mark_slots(*marker.old_marker_, block, word, slots);
      }
      if (block.ages == nullptr) return;
    }
    if (scope == Scope::kOld && block.ages != nullptr) slots &= block.ages[word].old;
    uint64_t& marks = scope == Scope::kYoung ? block.ages[word].visited : block.marks().word(word);
    const std::atomic_ref<uint64_t> atomic(marks);
    if ((slots &= ~atomic.load(std::memory_order_relaxed)) == 0) return;
    slots &= ~atomic.fetch_or(slots, std::memory_order_relaxed);
    if (block.scan_operand == 0) return;
    for_each_bit(slots, word * kWordBits,
                 [&](SlotIndex slot) { marker.push(block.work_for(slot)); });
  }

 private:
  static constexpr size_t kShortestRun = 16;
  /// An array is scanned a slice at a time, which bounds both a step and the stack.
  static constexpr size_t kSliceBytes = 1024;
  /// Work waits this many turns between its prefetch and its scan.
  static constexpr size_t kLookahead = 8;

  [[gnu::noinline]] static void pass_on(Marker& old_marker, uintptr_t reference) {
    MarkLoop<Scope::kOld, false>::mark<false>(old_marker, align_down(reference, kWordBytes));
  }

  /// A reference nearly always is its object's start. Branching on that lets the processor go on
  /// to the next object of a list while it is still looking this one up.
  static uintptr_t start_of(const Block& block, SlotIndex slot, uintptr_t reference) {
    uintptr_t start = block.address_of(slot);
    uintptr_t opaque = reference;
    asm("" : "+r"(opaque));
    if (start == opaque) [[likely]] {
      return reference;
    }
    asm volatile("" : "+r"(start));
    return start;
  }

  [[gnu::always_inline]] static bool claim(Marker& marker, const Block& block, uint64_t& word,
                                           SlotIndex slot) {
    const uint64_t bit = bit_of(slot);
    if constexpr (shared) {
      // A trace function is promised never to run on two threads for one object.
      if (block.scan_offset != kScanTrace) return marker.pending_.claim(word, bit);
      const std::atomic_ref<uint64_t> atomic(word);
      return (atomic.load(std::memory_order_relaxed) & bit) == 0 &&
             (atomic.fetch_or(bit, std::memory_order_relaxed) & bit) == 0;
    }
    if ((word & bit) != 0) return false;
    word |= bit;
    return true;
  }

  static void scan_conservatively(Marker& marker, uintptr_t begin, uintptr_t end) {
    const uintptr_t lowest = marker.space_.lowest_address();
    const size_t spread = marker.space_.highest_address() - lowest;
#pragma GCC unroll 4
    for (; begin < end; begin += kWordBytes) {
      const uintptr_t word = load_unchecked(begin);
      if (word - lowest < spread) [[unlikely]] {
        mark<true>(marker, word);
      }
    }
  }

  /// An array that was filled with new objects refers to neighbouring slots, which are marked a
  /// word at a time. Returns how many items at its start were such.
  [[gnu::noinline]] static size_t mark_runs(Marker& marker, void** fields, size_t count) {
    size_t done = 0;
    while (done < count && marker.waiting_ == nullptr) {
      const Slot first = marker.space_.referent(load(fields + done));
      if (!first) break;
      Block& block = *first.block;
      const size_t most = std::min(
          {count - done, block.slot_count - first.index, kWordBits - first.index % kWordBits});
      size_t length = 1;
      while (length < most &&
             load(fields + done + length) == block.address_of(first.index + length)) {
        ++length;
      }
      if (length == 1 && (most != 1 || block.slot_count == 1)) break;
      mark_slots(marker, block, first.index / kWordBits,
                 low_bits(length) << first.index % kWordBits);
      done += length;
    }
    return done;
  }

  /// Pushes all but the first slice back, in halves so that other threads can have some.
  static size_t first_slice(Marker& marker, Work work) {
    size_t bytes = work.operand;
    while (bytes > kSliceBytes) {
      const size_t kept = align_up(bytes / 2, kSliceBytes);
      marker.push({work.tagged_address + kept, bytes - kept});
      bytes = kept;
    }
    return bytes;
  }

  /// Returns the cost, in references.
  [[gnu::always_inline]] static size_t scan(Marker& marker, Work work) {
    void** const fields = field_at(work.address());
    if (work.kind() == kScanMask) [[likely]] {
      for (uint64_t mask = work.operand; mask != 0; mask &= mask - 1) {
        mark<false>(marker, load(fields + std::countr_zero(mask)));
      }
      return 1 + std::popcount(work.operand);
    }
    if (work.kind() == kScanRange) {
      const size_t count = first_slice(marker, work) / kWordBytes;
      size_t index = count >= kShortestRun ? mark_runs(marker, fields, count) : 0;
      for (; index < count; ++index) mark<false>(marker, load(fields + index));
      return 1 + count;
    }
    return scan_otherwise(marker, work);
  }

  [[gnu::noinline]] static size_t scan_otherwise(Marker& marker, Work work) {
    constexpr size_t kGuessedCost = 8;
    const uintptr_t address = work.address();
    if (work.kind() == kScanConservative) {
      const size_t bytes = first_slice(marker, work);
      if (scope == Scope::kAll && !marker.mode_.pins && marker.waiting_ == nullptr) {
        return ConservativeLoop<shared, kSliceBytes>::run(marker.space_, marker.stack_,
                                                          marker.overflowed_, address, bytes);
      }
      scan_conservatively(marker, address, address + bytes);
      return 1 + bytes / kWordBytes;
    }
    if (work.kind() == kScanTrace) {
      marker.visit_traced(reinterpret_cast<cow_trace>(work.operand), field_at(address));
      return kGuessedCost;
    }
    if (work.kind() == kScanMaskAndTail) {
      const auto& block = *reinterpret_cast<const Block*>(work.operand);
      const Type& type = marker.space_.type_of(block);
      marker.push({address + type.tail_from + kScanRange, block.slot_size - type.tail_from});
      marker.push({address + kScanMask, type.mask});
    } else {
      mark<false>(marker, address);
    }
    return 1;
  }

  static bool drain(Marker& marker, size_t budget) {
    std::array<Work, kLookahead> queue;
    size_t entered = 0;
    size_t left = 0;
    for (size_t spent = 0;;) {
      while (entered - left < kLookahead && !marker.stack_.empty() && spent < budget) {
        const Work work = marker.stack_.pop();
        __builtin_prefetch(field_at(work.tagged_address));
        queue[entered++ % kLookahead] = work;
      }
      if (entered == left) break;
      spent += scan(marker, queue[left++ % kLookahead]);
    }
    if constexpr (shared) marker.pending_.publish_all();
    return marker.stack_.empty();
  }
};

void Marker::set_mode(Mode mode) {
  mode_ = mode;
  switch (mode.scope) {
    case Scope::kYoung:
      return mode.shared ? MarkLoop<Scope::kYoung, true>::install(*this)
                         : MarkLoop<Scope::kYoung, false>::install(*this);
    case Scope::kOld:
      return MarkLoop<Scope::kOld, false>::install(*this);
    case Scope::kAll:
      return mode.shared ? MarkLoop<Scope::kAll, true>::install(*this)
                         : MarkLoop<Scope::kAll, false>::install(*this);
  }
}

bool Marker::drain(size_t budget) { return drain_(*this, budget); }

void Marker::visit_conservatively(uintptr_t begin, uintptr_t end) {
  visits_ += (end - begin) / kWordBytes;
  scan_conservatively_(*this, begin, end);
}

void Marker::visit_traced(cow_trace trace, void* data) {
  holder_ = {address_of(data) + kScanTrace, reinterpret_cast<uintptr_t>(trace)};
  trace(data, this);
}

bool Marker::is_mine(Slot target) const {
  return mode_.scope == Scope::kAll || target.young() == (mode_.scope == Scope::kYoung);
}

bool Marker::is_marked(Slot target) const {
  const size_t index = target.index / kWordBits;
  uint64_t& word = mode_.scope == Scope::kYoung ? target.block->ages[index].visited
                                                : target.block->marks().word(index);
  return (std::atomic_ref(word).load(std::memory_order_relaxed) & bit_of(target.index)) != 0;
}

/// The work that a full stack dropped belongs to some marked object.
void Marker::rescan_marked() {
  while (std::exchange(overflowed_, false)) {
    space_.for_each_object([&](Slot object) {
      if (object.block->scan_operand == 0 || !is_mine(object) || !is_marked(object)) return;
      push(object.block->work_for(object.index));
      drain();
    });
  }
}

void Marker::reset() {
  stack_.clear();
  holders_ = {};
  overflowed_ = false;
}

}  // namespace cowherd::gc
