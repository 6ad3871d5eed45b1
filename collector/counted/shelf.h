// The free slots that one thread has at hand, of one type and size.
#pragma once

#include <cowherd/gc.h>

#include <array>

#include "collector/counted/block.h"

namespace cowherd::counted {

/// A stack of bitmap words. Neighbours share a word, so the heap's lock is held for a moment per 64
/// of them, and nothing is written to a free slot. A child that is forked at any instant finds only
/// free slots here.
struct Shelf {
  static constexpr uint32_t kMostWords = 40;

  struct Word {
    Block* block;
    SlotIndex first;
    uint64_t slots;
  };

  /// Nothing when it is empty.
  Slot take() {
    if (size == 0) return {};
    Word& top = words[size - 1];
    const Slot slot{top.block, top.first + std::countr_zero(top.slots)};
    top.slots &= top.slots - 1;
    if (top.slots == 0) --size;
    COW_KEEP_ORDER();
    return slot;
  }

  /// False when it is full.
  bool put(Word word) {
    COW_KEEP_ORDER();
    if (size != 0 && words[size - 1].block == word.block && words[size - 1].first == word.first) {
      words[size - 1].slots |= word.slots;
      return true;
    }
    if (size == capacity) return false;
    words[size] = word;
    COW_KEEP_ORDER();
    ++size;
    return true;
  }

  static Word word_of(Slot slot) {
    return {slot.block, align_down(slot.index, kWordBits), bit_of(slot.index)};
  }

  uint32_t size = 0;
  uint32_t capacity = kMostWords;
  uint32_t misses = 0;        ///< Of the supply that its class uses.
  size_t refill_bytes = 512;  ///< It starts low, so that a rare type costs little.
  std::array<Word, kMostWords> words;
};

}  // namespace cowherd::counted
