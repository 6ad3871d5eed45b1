// The roots outside stacks: the data of the program and its libraries, and added ranges.
#pragma once

#include <link.h>

#include "collector/marker.h"

namespace cowherd::gc::boehm {

/// Guarded by the heap's lock. Ranges need not be aligned.
class StaticRoots {
 public:
  void add(uintptr_t begin, uintptr_t end);
  /// Removes the added ranges that lie wholly within this one.
  void remove(uintptr_t begin, uintptr_t end);
  void exclude(uintptr_t begin, uintptr_t end);
  /// The end of the root that holds the address, or zero.
  [[nodiscard]] uintptr_t end_of(uintptr_t address) const;

  /// Only within `with_libraries_held`. They become work that other markers can share. Returns
  /// their size in bytes.
  size_t push(Marker& marker) const;

 private:
  struct Range {
    uintptr_t begin;
    uintptr_t end;
  };

  template <typename Visit>
  void for_each_range(Visit visit) const;

  AddressTable added_;            ///< From where each begins to where it ends.
  MappedVector<Range> excluded_;  ///< Sorted by where they begin.
};

/// Calls `body` while no library can be added or unmapped. A thread that was stopped in the middle
/// of that would hold the lock that listing them needs.
template <typename Body>
void with_libraries_held(Body body) {
  const auto once = [](dl_phdr_info*, size_t, void* data) {
    (*static_cast<Body*>(data))();
    return 1;
  };
  dl_iterate_phdr(once, &body);
}

}  // namespace cowherd::gc::boehm
