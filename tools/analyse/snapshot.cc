#include "tools/analyse/snapshot.h"

#include <set>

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

/// The calls of mmap by which runtimes grow their heaps. Each is known by the objects in what it
/// has mapped, though some of its mappings may hold no recorded one.
std::set<CallId> find_heap_origins(const MappingTable& mappings, const BlockTable& objects) {
  std::set<CallId> origins;
  for (const MappingTable::Entry& entry : mappings.overlapping({0, UINT64_MAX})) {
    if (entry.origin == kNoCall || origins.contains(entry.origin)) continue;
    objects.for_each_frozen(entry.range, [&](const Block&) {
      origins.insert(entry.origin);
      return false;
    });
  }
  return origins;
}

Owner owner_of(const MappingTable::Entry& entry, const std::set<CallId>& heap_origins) {
  if (entry.owner == preload::MappingOwner::kMalloc) return holes();
  // The line that happened to make a heap grow is not to blame for what else lies there.
  if (heap_origins.contains(entry.origin)) {
    return {SiteKind::kMapping, kEmptyStack, "rest of the object heap"};
  }
  return {SiteKind::kMapping, entry.stack, entry.stack == kEmptyStack ? "mmap" : ""};
}

}  // namespace

Snapshot::Snapshot(ForkId id, BlockTables frozen, PageSet resident_pages, const MappingTable& seen,
                   std::span<const kernel::Mapping> mappings)
    : fork(id), blocks(std::move(frozen)), resident(std::move(resident_pages)) {
  const std::set<CallId> heap_origins = find_heap_origins(seen, blocks[1]);
  const kernel::Mapping* previous = nullptr;
  for (const kernel::Mapping& mapping : mappings) {
    Range rest{mapping.start, mapping.shared ? mapping.start : mapping.end};
    const auto add_unseen = [&](Range range) {
      if (range.bytes() == 0) return;
      regions.push_back({range, guess_owner(range, mapping, previous, blocks[0])});
    };
    for (const MappingTable::Entry& entry : seen.overlapping(rest)) {
      add_unseen({rest.start, entry.range.start});
      regions.push_back({entry.range & rest, owner_of(entry, heap_origins)});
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
