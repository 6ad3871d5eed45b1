#include "tools/analyse/snapshot.h"

#include "tools/support/text.h"

namespace cowherd::analyse {
namespace {

Owner holes() { return {SiteKind::kHoles, kEmptyStack, "free space between malloc blocks"}; }
Owner unknown() { return {SiteKind::kUnattributed, kEmptyStack, "other anonymous memory"}; }

Owner data_of(const kernel::Mapping& mapping) {
  return {SiteKind::kData, kEmptyStack, std::string(base_name(mapping.name)) + " data"};
}

/// For memory that the shim did not see mapped: by the kernel, the loader, or libc for itself.
Owner guess_owner(Range range, const kernel::Mapping& mapping, const kernel::Mapping* previous,
                  const BlockTable& malloc_blocks) {
  if (mapping.name.starts_with('/')) return data_of(mapping);
  if (mapping.name == "[stack]") return {SiteKind::kData, kEmptyStack, "stack"};
  bool has_blocks = mapping.name == "[heap]";
  malloc_blocks.for_each_frozen(range, [&](const Block&) { return !(has_blocks = true); });
  if (has_blocks) return holes();
  // Zeroed data has no file, and follows the data that has.
  const bool follows_data = previous != nullptr && previous->end == range.start &&
                            previous->writable && previous->name.starts_with('/');
  return follows_data ? data_of(*previous) : unknown();
}

}  // namespace

Snapshot::Snapshot(ForkId id, BlockTables frozen, PageSet resident_pages, const MappingTable& seen,
                   std::span<const kernel::Mapping> mappings)
    : fork(id), blocks(std::move(frozen)), resident(std::move(resident_pages)) {
  const kernel::Mapping* previous = nullptr;
  for (const kernel::Mapping& mapping : mappings) {
    Range rest{mapping.start, mapping.shared ? mapping.start : mapping.end};
    const auto add_unseen = [&](Range range) {
      if (range.bytes() == 0) return;
      regions.push_back({range, guess_owner(range, mapping, previous, blocks[0])});
    };
    for (const MappingTable::Entry& entry : seen.overlapping(rest)) {
      add_unseen({rest.start, entry.range.start});
      const bool by_malloc = entry.owner == preload::MappingOwner::kMalloc;
      const Owner arena{SiteKind::kMapping, entry.stack, entry.stack == kEmptyStack ? "mmap" : ""};
      regions.push_back({entry.range & rest, by_malloc ? holes() : arena});
      rest.start = entry.range.end;
    }
    add_unseen(rest);
    previous = &mapping;
  }
}

Region Snapshot::region_at(uint64_t address) const {
  const auto end_of = [](const Region& region) { return region.range.end; };
  const auto found = std::ranges::upper_bound(regions, address, {}, end_of);
  if (found != regions.end() && found->range.contains(address)) return *found;
  return {range_of_page(address / kPageBytes), unknown()};
}

}  // namespace cowherd::analyse
