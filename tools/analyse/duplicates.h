// Counts the copies among processes that are alive together.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "tools/analyse/member.h"

namespace cowherd::analyse {

/// Eldest first, here and below.
using Members = std::span<const Member* const>;

/// One process's shared, copied and fresh bytes at its latest scan.
[[nodiscard]] Moment split_memory(const Member& member, Members family);

/// One physical page at an inherited address.
struct Version {
  const Member* eldest;  ///< Of the processes that map it.
  Lineage lineage;
  bool exclusive;
};

/// For each inherited address, its distinct versions but the eldest holder's.
struct Duplicates {
  /// The pages that one process inherited at its birth, and is the eldest to hold another copy of.
  struct Share {
    std::shared_ptr<const Snapshot> birth;
    PageSet pages;
  };
  /// A selected page with more than one version.
  struct Selected {
    PageNumber page;
    std::vector<Version> versions;
  };

  uint64_t bytes = 0;
  std::vector<Share> shares;
  std::vector<Selected> selected;  ///< Valid while the members are.
};

[[nodiscard]] Duplicates find_duplicates(Members family);

}  // namespace cowherd::analyse
