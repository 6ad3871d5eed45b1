// A hash table from addresses to words that never calls malloc.
#pragma once

#include <bit>
#include <span>

#include "allocator/os/memory.h"

namespace cowherd::gc {

/// Spreads addresses, whose low bits are alike, over `buckets`, a power of two above 1.
inline size_t hash_address(uintptr_t address, size_t buckets) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t mixed = address * kGoldenRatio;
  return (mixed ^ mixed >> 32) * kGoldenRatio >> (std::countl_zero(buckets) + 1);
}

/// Keys are not zero. A key that is inserted twice is held twice.
class AddressTable {
 public:
  struct Entry {
    uintptr_t key;
    uintptr_t value;
  };

  [[nodiscard]] size_t size() const { return size_; }

  /// Makes sure that the next `count` insertions succeed.
  [[nodiscard]] bool reserve_more(size_t count) {
    return 2 * (size_ + count) <= entries().size() || resize(std::bit_ceil(2 * (size_ + count)));
  }

  bool insert(uintptr_t key, uintptr_t value) {
    if (!reserve_more(1)) return false;
    size_t index = home_of(key);
    while (entries()[index].key != 0) index = after(index);
    entries()[index] = {key, value};
    ++size_;
    return true;
  }

  [[nodiscard]] Entry* find(uintptr_t key) const {
    if (size_ == 0) return nullptr;
    for (size_t index = home_of(key); entries()[index].key != 0; index = after(index)) {
      if (entries()[index].key == key) return &entries()[index];
    }
    return nullptr;
  }

  void erase(Entry& entry) {
    close_up(&entry - entries().data());
    shrink_if_sparse();
  }

  /// Erases the entries for which `unwanted(key, value)` holds. It may ask twice of one that stays.
  template <typename Unwanted>
  void erase_if(Unwanted unwanted) {
    if (size_ == 0) return;
    for (Entry& entry : entries()) {
      while (entry.key != 0 && unwanted(entry.key, entry.value))
        close_up(&entry - entries().data());
    }
    shrink_if_sparse();
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    if (size_ == 0) return;
    for (const Entry& entry : entries()) {
      if (entry.key != 0) visit(entry.key, entry.value);
    }
  }

 private:
  static std::span<Entry> entries_of(const os::Mapping& memory) {
    return {reinterpret_cast<Entry*>(memory.data()), memory.size() / sizeof(Entry)};
  }
  [[nodiscard]] std::span<Entry> entries() const { return entries_of(memory_); }
  [[nodiscard]] size_t home_of(uintptr_t key) const { return hash_address(key, entries().size()); }
  [[nodiscard]] size_t after(size_t index) const { return (index + 1) & (entries().size() - 1); }

  void close_up(size_t hole) {
    const size_t mask = entries().size() - 1;
    for (size_t index = after(hole); entries()[index].key != 0; index = after(index)) {
      if (((index - home_of(entries()[index].key)) & mask) < ((index - hole) & mask)) continue;
      entries()[std::exchange(hole, index)] = entries()[index];
    }
    entries()[hole].key = 0;
    --size_;
  }

  /// Walking the table must not cost what its largest size once did.
  void shrink_if_sparse() {
    if (size_ < (entries().size() - 1) / 16 && memory_.size() > os::page_size()) {
      resize(entries().size() / 4);
    }
  }

  bool resize(size_t capacity) {
    os::Mapping other(capacity * sizeof(Entry));
    if (!other) return false;
    std::swap(other, memory_);
    size_ = 0;
    for (const Entry& entry : entries_of(other)) {
      if (entry.key != 0) insert(entry.key, entry.value);
    }
    return true;
  }

  os::Mapping memory_;
  size_t size_ = 0;
};

}  // namespace cowherd::gc
