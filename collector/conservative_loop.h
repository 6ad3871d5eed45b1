// The part of the marking loop that follows conservative objects in a major collection.
#pragma once

#include <array>

#include "collector/space.h"
#include "collector/visitor.h"
#include "collector/work_stack.h"

namespace cowherd::gc {

/// Goes depth first, which is mostly the order of allocation or its reverse, so that one object
/// after another is in the same block and the same word of marks. It is a local variable whose
/// functions are all inlined, so that its state is in registers.
template <bool shared, size_t kLargestObject>
class ConservativeLoop {
 public:
  /// Scans the range, and then conservative work for a while, as long as that is on top of the
  /// stack. Returns the cost, in references. Sets `overflowed` if it has to drop work.
  [[gnu::noinline]] static size_t run(const Space& space, WorkStack& stack, bool& overflowed,
                                      uintptr_t address, size_t bytes) {
    std::array<Work, kNearWork> near;
    std::array<Work, kFarWork> far;
    ConservativeLoop loop(space, near.data(), far.data());
    size_t spent = 0;
    for (;;) {
      loop.scan(address, address + bytes);
      spent += 1 + bytes / kWordBytes;
      if (spent > kWorkAtOnce || loop.top_ > near.data() + kNearWork - kRoomNeeded) break;
      if (loop.top_ == near.data() && !loop.take_far()) {
        if (stack.empty()) break;
        *loop.top_++ = stack.pop();
      }
      const Work work = loop.top_[-1];
      if (work.kind() != kScanConservative || work.operand > kLargestObject) break;
      --loop.top_;
      address = work.tagged_address - kScanConservative;
      bytes = work.operand;
    }
    loop.publish();
    while (loop.take_far()) {
    }
    for (const Work* work = near.data(); work != loop.top_; ++work)
      overflowed |= !stack.push(*work);
    return spent;
  }

 private:
  static constexpr size_t kWorkAtOnce = 8 * 1024;
  /// An object this far from the one being scanned is unlikely to be in the cache. It is
  /// prefetched, and waits behind so many others.
  static constexpr size_t kFarBytes = 2 * kMiB;
  static constexpr size_t kFarWork = 16;
  static constexpr size_t kRoomNeeded = kLargestObject / kWordBytes + kFarWork;
  static constexpr size_t kNearWork = 2 * kRoomNeeded;
  static constexpr Block kNoBlock{};

  ConservativeLoop(const Space& space, Work* near, Work* far)
      : space_(space),
        lowest_(space.lowest_address()),
        spread_(space.highest_address() - lowest_),
        top_(near),
        far_(far) {}

  [[gnu::always_inline]] void scan(uintptr_t field, uintptr_t end) {
    for (; field < end; field += kWordBytes) {
      if (const uintptr_t word = load_unchecked(field); word - lowest_ < spread_) mark(word, field);
    }
  }

  [[gnu::always_inline]] void mark(uintptr_t reference, uintptr_t field) {
    if (!block_->holds(reference)) {
      const Block* other = space_.find(reference);
      if (other == nullptr) return;
      block_ = other;
    }
    const SlotIndex slot = block_->slot_of(reference);
    uint64_t* allocated = block_->bits + slot / kWordBits;
    uint64_t* marks = SidePool::in_plane(allocated, Block::kMarks);
    if (shared && marks != marks_) {
      publish();
      marks_ = marks;
    }
    const uint64_t marked = std::atomic_ref(*marks).load(std::memory_order_relaxed) | unpublished_;
    if (((*allocated & ~marked) >> slot % kWordBits & 1) == 0) return;
    if (const size_t offset = reference - block_->address_of(slot); offset != 0) [[unlikely]] {
      if (offset > space_.deepest_offset()) return;
      reference -= offset;
      asm volatile("");  // As a branch, it lets the processor fetch the object without waiting.
    }
    // A trace function is promised that no other thread has the same object.
    if (!shared) {
      *marks = marked | bit_of(slot);
    } else if (block_->scan_offset == kScanConservative || block_->scan_operand == 0) {
      unpublished_ |= bit_of(slot);
    } else if ((std::atomic_ref(*marks).fetch_or(bit_of(slot)) & bit_of(slot)) != 0) {
      return;
    }
    if (block_->scan_operand == 0) return;

    const Work work = {reference + block_->scan_offset, block_->scan_operand};
    __builtin_prefetch(field_at(reference));
    if (reference - field + kFarBytes < 2 * kFarBytes) {
      *top_++ = work;
    } else {
      far_[entered_++ % kFarWork] = work;
      if (entered_ - left_ == kFarWork) take_far();
    }
  }

  [[gnu::always_inline]] bool take_far() {
    if (entered_ == left_) return false;
    *top_++ = far_[left_++ % kFarWork];
    return true;
  }

  /// One atomic operation sets many marks. Until then another thread may claim the same objects,
  /// which are then scanned twice, to no harm.
  [[gnu::always_inline]] void publish() {
    if (unpublished_ == 0) return;
    std::atomic_ref(*marks_).fetch_or(std::exchange(unpublished_, 0), std::memory_order_relaxed);
  }

  const Space& space_;
  uintptr_t lowest_;
  size_t spread_;
  Work* top_;
  Work* far_;
  size_t entered_ = 0;
  size_t left_ = 0;
  const Block* block_ = &kNoBlock;
  uint64_t* marks_ = nullptr;
  uint64_t unpublished_ = 0;
};

}  // namespace cowherd::gc
