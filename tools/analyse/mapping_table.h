// Who made each mapping of a process, as far as the shim saw it made.
#pragma once

#include <map>
#include <vector>

#include "tools/analyse/page_set.h"
#include "tools/analyse/stack_table.h"

namespace cowherd::analyse {

class MappingTable {
 public:
  struct Entry {
    Range range;
    preload::MappingOwner owner;
    StackId stack;
    CallId origin = kNoCall;  ///< The stack's innermost call.
  };

  /// Replaces whatever it overlaps, and joins neighbours of the same origin.
  void insert(Entry entry);
  void erase(Range range);

  /// In order of address.
  [[nodiscard]] std::vector<Entry> overlapping(Range range) const;

 private:
  std::map<uint64_t, Entry> by_end_;
};

}  // namespace cowherd::analyse
