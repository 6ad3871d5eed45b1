// A page heap with its own map, for tests.
#pragma once

#include <cstring>

#include "allocator/page_heap.h"

namespace cowherd::testing {

class TestHeap {
  struct OwnedMap : PageMap {
    explicit OwnedMap(size_t page_size) { COWHERD_CHECK(open(page_size)); }
    ~OwnedMap() { close(); }
  };

 public:
  explicit TestHeap(size_t page_size, PageSource source = PageSource::kMmap)
      : map(page_size), pages(map, {.source = source}) {}

  OwnedMap map;
  PageHeap pages;
};

inline void fill(uintptr_t start, size_t bytes, int value) {
  std::memset(reinterpret_cast<void*>(start), value, bytes);
}

}  // namespace cowherd::testing
