// The blocks that `cowherd` knows of, so that free() can tell in two loads that it has no news.
#pragma once

#include <sys/single_threaded.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "preload/channel.h"

namespace cowherd::preload {

/// One bit for each 8 bytes of the address space, in leaves that are mapped on demand and touched
/// sparsely. It takes no lock.
class AddressSet {
 public:
  /// Until this succeeds the set is empty, and stays so.
  bool reserve() {
    leaves_ = static_cast<Leaf**>(channel::map_own(kLeaves * sizeof(Leaf*)));
    return leaves_ != nullptr;
  }

  [[nodiscard]] bool contains(uintptr_t address) const {
    if (leaves_ == nullptr) return false;
    Leaf* leaf = __atomic_load_n(leaf_of(address), __ATOMIC_ACQUIRE);
    return leaf != nullptr && (word_of(*leaf, address).load(kRelaxed) & bit_of(address)) != 0;
  }

  /// False when there is no memory for it.
  bool insert(uintptr_t address) {
    Leaf* leaf = __atomic_load_n(leaf_of(address), __ATOMIC_ACQUIRE);
    if (leaf == nullptr) leaf = add_leaf(address);
    if (leaf != nullptr && !contains(address)) flip(word_of(*leaf, address), bit_of(address));
    return leaf != nullptr;
  }

  /// The address must be in the set.
  void erase(uintptr_t address) { flip(word_of(**leaf_of(address), address), bit_of(address)); }

  /// Visits the members from `first` to `last`, and perhaps a few neighbours. `visit` may erase the
  /// one that it is given.
  template <class Visit>
  void for_each_near(uintptr_t first, uintptr_t last, Visit visit) const {
    constexpr uintptr_t kWordSpan = 16 * 64;
    for (uintptr_t at = first / kWordSpan * kWordSpan; at <= last; at += kWordSpan) {
      Leaf* leaf = __atomic_load_n(leaf_of(at), __ATOMIC_ACQUIRE);
      if (leaf == nullptr) {
        at |= (uintptr_t{1} << kLeafShift) - kWordSpan;
        continue;
      }
      for (const uintptr_t start : {at, at + 8}) {
        for (uint64_t bits = word_of(*leaf, start).load(kRelaxed); bits != 0; bits &= bits - 1) {
          visit(start + 16 * __builtin_ctzll(bits));
        }
      }
    }
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr int kLeafShift = 30;
  static constexpr size_t kLeaves = size_t{1} << (48 - kLeafShift);
  static constexpr size_t kWords = (size_t{1} << kLeafShift) / 16 / 64;

  /// Nearly all blocks are aligned to 16 bytes, so the second half is nearly never touched.
  struct Leaf {
    std::atomic<uint64_t> words[2][kWords];
  };

  [[nodiscard]] Leaf** leaf_of(uintptr_t address) const {
    return &leaves_[(address >> kLeafShift) % kLeaves];
  }
  static std::atomic<uint64_t>& word_of(Leaf& leaf, uintptr_t address) {
    return leaf.words[address / 8 % 2][address / 16 / 64 % kWords];
  }
  static uint64_t bit_of(uintptr_t address) { return uint64_t{1} << (address / 16 % 64); }

  /// Only a block's owner changes its bit, but other threads own its neighbours. An atomic
  /// instruction would also wait for the stores into the ring, which often miss the cache.
  static void flip(std::atomic<uint64_t>& word, uint64_t bit) {
    if (__libc_single_threaded != 0) {
      word.store(word.load(kRelaxed) ^ bit, kRelaxed);
    } else {
      word.fetch_xor(bit, kRelaxed);
    }
  }

  [[gnu::noinline]] Leaf* add_leaf(uintptr_t address) {
    auto* ours = static_cast<Leaf*>(channel::map_own(sizeof(Leaf)));
    Leaf* theirs = nullptr;
    if (ours == nullptr || __atomic_compare_exchange_n(leaf_of(address), &theirs, ours, false,
                                                       __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
      return ours;
    }
    channel::unmap_own(ours, sizeof(Leaf));
    return theirs;
  }

  Leaf** leaves_ = nullptr;
};

}  // namespace cowherd::preload
