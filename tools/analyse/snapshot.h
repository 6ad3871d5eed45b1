// What a parent held at one fork. Copies of its pages are blamed on this.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "tools/analyse/block_table.h"
#include "tools/analyse/heap_profile.h"
#include "tools/analyse/mapping_table.h"
#include "tools/kernel/smaps.h"

namespace cowherd::analyse {

using BlockTables = std::array<BlockTable, preload::kLevels>;

/// A row of the report: blocks from one stack, or what is left of a region without its blocks.
struct Owner {
  SiteKind kind = SiteKind::kUnattributed;
  StackId stack = kEmptyStack;
  std::string name;

  static Owner of(SiteKey site) {
    return {site.level == preload::Level::kMalloc ? SiteKind::kMalloc : SiteKind::kObject,
            site.stack};
  }
  bool operator==(const Owner&) const = default;
  bool operator<(const Owner& other) const {
    return std::tie(kind, stack, name) < std::tie(other.kind, other.stack, other.name);
  }
};

struct Region {
  Range range;
  Owner owner;
};

struct Snapshot {
  Snapshot(ForkId id, BlockTables frozen, PageSet resident_pages, const MappingTable& seen,
           std::span<const kernel::Mapping> mappings);

  /// Outside every region, an unattributed one of one page.
  [[nodiscard]] Region region_at(uint64_t address) const;

  ForkId fork;
  BlockTables blocks;
  PageSet resident;
  std::vector<Region> regions;  ///< In order of address.
};

}  // namespace cowherd::analyse
