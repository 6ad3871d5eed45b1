#include "tools/analyse/duplicates.h"

#include <set>

namespace cowherd::analyse {
namespace {

/// One member's view of one chunk.
struct Holder {
  size_t member;
  const Baseline::Chunk* baseline;
  const ChunkBits* exclusive;
  const ChunkBits* whole_huge;
  ChunkBits duplicates;
};

struct Sighting {
  Holder* eldest;
  Lineage lineage;
  bool exclusive;
  bool certain;
};

/// Processes are read one after another. A shared version with one holder shows that something
/// changed in between, perhaps that the others unmapped it, so it proves no copy and is left out.
void list_versions(std::span<Holder> holders, size_t index, std::vector<Sighting>& versions) {
  versions.clear();
  for (Holder& holder : holders) {
    if (!holder.baseline->held[index]) continue;
    const Lineage lineage = holder.baseline->lineage[index];
    if ((*holder.exclusive)[index]) {
      versions.push_back({&holder, lineage, true, true});
      continue;
    }
    const auto same = std::ranges::find_if(versions, [&](const Sighting& seen) {
      return !seen.exclusive && seen.lineage.version == lineage.version;
    });
    if (same != versions.end()) {
      same->certain = true;
    } else {
      versions.push_back({&holder, lineage, false, (*holder.whole_huge)[index]});
    }
  }
  std::erase_if(versions, [](const Sighting& seen) { return !seen.certain; });
}

void count_chunk(Members family, ChunkNumber number, std::span<Holder> holders, Duplicates& found) {
  // Holders of the very same chunk can differ only where one has a page to itself.
  ChunkBits candidates;
  for (const Holder& holder : holders) {
    const bool same_chunk = holder.baseline == holders[0].baseline;
    candidates |= holder.baseline->held & (same_chunk ? *holder.exclusive : ~ChunkBits());
  }
  std::vector<Sighting> versions;
  for_each_page(candidates, [&](size_t index) {
    list_versions(holders, index, versions);
    const PageNumber page = number * kChunkPages + index;
    for (auto first = versions.begin(); first != versions.end();) {
      const auto kin = [&](const Sighting& seen) {
        return seen.lineage.origin == first->lineage.origin;
      };
      const auto last = std::all_of(first, versions.end(), kin)
                            ? versions.end()
                            : std::stable_partition(first + 1, versions.end(), kin);
      for (auto copy = first + 1; copy != last; ++copy) copy->eldest->duplicates.set(index);
      if (last - first > 1 && preload::is_selected(page)) {
        auto& listed = found.selected.emplace_back(Duplicates::Selected{page}).versions;
        for (auto seen = first; seen != last; ++seen) {
          listed.push_back({family[seen->eldest->member], seen->lineage, seen->exclusive});
        }
      }
      first = last;
    }
  });
  for (const Holder& holder : holders) {
    if (holder.duplicates.none()) continue;
    found.shares[holder.member].pages.chunks[number] = holder.duplicates;
    found.bytes += holder.duplicates.count() * kPageBytes;
  }
}

/// Those of `pages` that a relative inherited too, and still has in some version.
ChunkBits held_by_relatives(const Member& member, Members family, ChunkNumber number,
                            const Baseline::Chunk& own, const ChunkBits& pages) {
  ChunkBits found;
  for (const Member* other : family) {
    if (found == pages) break;
    if (other == &member || !other->is_related_to(member)) continue;
    const Baseline::Chunk* theirs = other->baseline().chunk(number);
    if (theirs == &own) return pages;
    if (theirs == nullptr) continue;
    for_each_page(pages & theirs->held & ~found, [&](size_t index) {
      found[index] = theirs->lineage[index].origin == own.lineage[index].origin;
    });
  }
  return found;
}

}  // namespace

Moment split_memory(const Member& member, Members family) {
  Moment moment;
  for (const auto& [number, chunk] : member.baseline().chunks()) {
    const ChunkBits own = chunk->held & member.scan().exclusive.chunk(number);
    moment.shared_bytes += (chunk->held & ~own).count() * kPageBytes;
    moment.copied_bytes +=
        held_by_relatives(member, family, number, *chunk, own).count() * kPageBytes;
  }
  moment.fresh_bytes = member.scan().exclusive.bytes() - moment.copied_bytes;
  return moment;
}

Duplicates find_duplicates(Members family) {
  Duplicates found;
  std::set<ChunkNumber> numbers;
  for (const Member* member : family) {
    found.shares.push_back({member->birth()});
    if (!member->has_relatives()) continue;
    for (const auto& [number, chunk] : member->baseline().chunks()) numbers.insert(number);
  }
  std::vector<Holder> holders;
  for (const ChunkNumber number : numbers) {
    holders.clear();
    for (size_t index = 0; index < family.size(); ++index) {
      const Member& member = *family[index];
      if (const Baseline::Chunk* chunk = member.baseline().chunk(number)) {
        holders.push_back({index, chunk, &member.scan().exclusive.chunk(number),
                           &member.whole_huge().chunk(number)});
      }
    }
    if (holders.size() > 1) count_chunk(family, number, holders, found);
  }
  std::erase_if(found.shares, [](const auto& share) { return share.pages.chunks.empty(); });
  return found;
}

}  // namespace cowherd::analyse
