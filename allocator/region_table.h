// The top of a radix map: one lazily mapped record for each GiB of address space that is in use.
#pragma once

#include <atomic>

#include "allocator/os/memory.h"

namespace cowherd {

inline constexpr int kAddressBits = 48;
inline constexpr int kRegionShift = 30;
inline constexpr size_t kRegionBytes = size_t{1} << kRegionShift;
inline constexpr size_t kRegionCount = size_t{1} << (kAddressBits - kRegionShift);

/// `Region` is valid when zeroed, and only its touched parts become resident. Any thread may look
/// up or cover at any time. There is no destructor, so that a global one outlives `exit`.
template <typename Region>
class RegionTable {
 public:
  [[nodiscard]] bool open() {
    regions_ = reinterpret_cast<Slot*>(os::map_sparse(kRegionCount * sizeof(Slot)));
    count_ = regions_ != nullptr ? kRegionCount : 0;
    return regions_ != nullptr;
  }

  void close() {
    if (std::exchange(count_, 0) == 0) return;
    for (Entry* entry = entries_.exchange(nullptr); entry != nullptr;) {
      os::unmap(std::exchange(entry, entry->next), entry_bytes());
    }
    os::unmap(std::exchange(regions_, nullptr), kRegionCount * sizeof(Slot));
  }

  /// Null for an address that no covered range comes near. Any value may be asked about.
  [[nodiscard]] Region* find(uintptr_t address) const {
    const size_t index = address >> kRegionShift;
    return index < count_ ? regions_[index].load(std::memory_order_acquire) : nullptr;
  }
  /// For an address in a covered range.
  [[nodiscard]] Region& at(uintptr_t address) const {
    return *regions_[address >> kRegionShift].load(std::memory_order_acquire);
  }
  /// One pointer per region, for inline code in C.
  [[nodiscard]] void* data() const { return regions_; }

  [[nodiscard]] bool cover(uintptr_t start, size_t bytes) {
    const size_t last = (start + bytes - 1) >> kRegionShift;
    if (last >= kRegionCount) return false;
    for (size_t index = start >> kRegionShift; index <= last; ++index) {
      if (regions_[index].load() != nullptr) continue;
      auto* entry = reinterpret_cast<Entry*>(os::map_sparse(entry_bytes()));
      if (entry == nullptr) return false;
      Region* absent = nullptr;
      if (regions_[index].compare_exchange_strong(absent, &entry->region)) {
        entry->next = entries_.exchange(entry);
      } else {
        os::unmap(entry, entry_bytes());
      }
    }
    return true;
  }

 private:
  using Slot = std::atomic<Region*>;
  struct Entry {
    Region region;
    Entry* next;
  };
  static size_t entry_bytes() { return align_up(sizeof(Entry), os::page_size()); }

  Slot* regions_ = nullptr;
  size_t count_ = 0;  ///< Zero until the table is open, so that `find` may be called before.
  std::atomic<Entry*> entries_ = nullptr;
};

}  // namespace cowherd
