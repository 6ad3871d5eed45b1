// Says which addresses are ours, and finds a page's descriptor and tag by mask and shift.
#pragma once

#include "allocator/region_table.h"
#include "allocator/size_class.h"
#include "allocator/span.h"

namespace cowherd {

/// Several page heaps may share one map. Each writes the entries of its own segments.
class PageMap {
 public:
  /// `page_size` is a power of two up to kMaxPageSize. It is raised to the OS's if it is smaller.
  [[nodiscard]] bool open(size_t page_size) {
    page_shift_ = std::countr_zero(std::max({page_size, kMinPageSize, os::page_size()}));
    return regions_.open();
  }
  [[nodiscard]] bool is_open() const { return regions_.data() != nullptr; }
  void close() { regions_.close(); }

  [[nodiscard]] size_t page_size() const { return size_t{1} << page_shift_; }
  [[nodiscard]] bool cover(uintptr_t start, size_t bytes) { return regions_.cover(start, bytes); }

  /// The span in use that has a slot at this address, or null. Any value may be asked about.
  [[nodiscard]] Span* find(uintptr_t address) const {
    const Region* region = regions_.find(address);
    if (region == nullptr) return nullptr;
    Span* span = region->spans[index_of(address)];
    return span != nullptr && span->holds(address) ? span : nullptr;
  }

  /// Right for every page of a span in use, and for the first and last of a free one. Other
  /// entries are stale: descriptors are never unmapped, so `find` can tell.
  [[nodiscard]] Span*& entry(uintptr_t address) const {
    return regions_.at(address).spans[index_of(address)];
  }

  /// One byte per page for the client, which must zero it again before it frees the page.
  [[nodiscard]] std::atomic<uint8_t>& tag(uintptr_t address) const {
    return regions_.at(address).tags[index_of(address)];
  }
  /// The tag, or zero for an address that is not ours.
  [[nodiscard]] uint8_t find_tag(uintptr_t address) const {
    const Region* region = regions_.find(address);
    return region != nullptr ? region->tags[index_of(address)].load(std::memory_order_relaxed) : 0;
  }

 private:
  struct Region {
    std::atomic<uint8_t> tags[kRegionBytes / kMinPageSize];
    Span* spans[kRegionBytes / kMinPageSize];
  };

  [[nodiscard]] size_t index_of(uintptr_t address) const {
    return address % kRegionBytes >> page_shift_;
  }

  RegionTable<Region> regions_;
  int page_shift_ = 0;
};

}  // namespace cowherd
