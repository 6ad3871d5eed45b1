#include "tools/analyse/sites.h"

#include <bit>

namespace cowherd::analyse {
namespace {

using preload::Level;

/// A sampled block, and the bytes of it that were duplicated, over all copies. Every child
/// inherits the same samples, so their errors add up and do not cancel.
struct Charge {
  Block block;
  const Snapshot* snapshot = nullptr;
  uint64_t bytes = 0;
};
using Charges = std::map<std::tuple<Level, uint64_t, ForkId>, Charge>;
using Rows = std::map<Owner, Tally>;

void charge_regions(const Duplicates::Share& share, Rows& rows) {
  Range known;
  Tally* row = nullptr;
  for (const auto& [number, pages] : share.pages.chunks) {
    for_each_page(pages, [&, first = number * kChunkPages](size_t index) {
      const uint64_t address = (first + index) * kPageBytes;
      if (!known.contains(address)) {
        const Region region = share.birth->region_at(address);
        known = region.range;
        row = &rows[region.owner];
      }
      row->value += static_cast<double>(kPageBytes);
    });
  }
}

void charge_blocks(const Duplicates::Share& share, Level level, Charges& charges) {
  for (const auto& entry : share.pages.chunks) {
    const Range chunk = range_of_chunk(entry.first);
    share.birth->blocks[static_cast<size_t>(level)].for_each_frozen(chunk, [&](const Block& block) {
      if (const uint64_t bytes = block.sampled ? share.pages.bytes_in(block.range() & chunk) : 0) {
        const Charge first{block, share.birth.get()};
        charges.try_emplace({level, block.address, block.born_after}, first).first->second.bytes +=
            bytes;
      }
      return true;
    });
  }
}

/// The innermost allocator owns a byte, so what a block is charged, its container is not.
void relieve_container(Level level, const Charge& charge, Tally bytes, Sampling sampling,
                       Rows& rows) {
  Owner container = charge.snapshot->region_at(charge.block.address).owner;
  if (level == Level::kObject && container.kind == SiteKind::kHoles) {
    const Block* arena = nullptr;
    charge.snapshot->blocks[0].for_each_frozen(charge.block.range(), [&](const Block& block) {
      arena = &block;
      return false;
    });
    // A sampled arena stands for those that were not, and so do the objects in it.
    if (arena == nullptr || !arena->sampled) return;
    container = Owner::of({arena->stack, Level::kMalloc});
    bytes.value /= sampling.chance(arena->size);
  }
  rows[container] += {-bytes.value, bytes.variance};
}

Rows estimate_rows(const Peak& peak, Sampling sampling) {
  Rows rows;
  Charges charges;
  for (const Duplicates::Share& share : peak.shares) {
    charge_regions(share, rows);
    for (const Level level : {Level::kMalloc, Level::kObject}) charge_blocks(share, level, charges);
  }
  for (const auto& [key, charge] : charges) {
    const Level level = std::get<Level>(key);
    const Tally bytes =
        Tally::of_sample(static_cast<double>(charge.bytes), sampling.chance(charge.block.size));
    rows[Owner::of({charge.block.stack, level})] += bytes;
    relieve_container(level, charge, bytes, sampling, rows);
  }
  // Samples can claim more than there is. The rows that are uncertain give the excess back.
  double excess = 0;
  double uncertain = 0;
  for (auto& [owner, row] : rows) {
    if (row.value < 0) excess -= std::exchange(row.value, 0);
    if (row.variance > 0) uncertain += row.value;
  }
  for (auto& [owner, row] : rows) {
    if (row.variance > 0 && row.value > 0) row.value *= std::max(0.0, 1 - excess / uncertain);
  }
  return rows;
}

void add_evidence(Site& site, const Evidence& evidence) {
  const double scale = static_cast<double>(site.copied_bytes.value) / evidence.total();
  site.causes = evidence.split(site.copied_bytes.value);
  if (site.kind == SiteKind::kHoles) return;
  site.changed_bytes = std::llround(evidence.changed * scale);
  if (site.kind == SiteKind::kMalloc || site.kind == SiteKind::kObject) {
    site.written_bytes = std::llround(evidence.written * scale);
  }
}

void add_sites(const Peak& peak, Sampling sampling, StackTable::Exporter& stacks,
               Capture& capture) {
  double so_far = 0;
  uint64_t given = 0;
  for (const auto& [owner, row] : estimate_rows(peak, sampling)) {
    // Rounding the running sum keeps the total exact.
    so_far += row.value;
    const uint64_t bytes = std::min<uint64_t>(std::llround(so_far), peak.bytes) - given;
    if (bytes == 0) continue;
    given += bytes;
    Site& site = capture.sites.emplace_back(Site{.kind = owner.kind,
                                                 .stack = stacks.stack(owner.stack),
                                                 .name = owner.name,
                                                 .type = stacks.type(owner.stack),
                                                 .copied_bytes = {bytes, row.estimate().error}});
    if (const auto found = peak.by_owner.find(owner); found != peak.by_owner.end()) {
      add_evidence(site, found->second);
    }
  }
  if (given < peak.bytes) {
    capture.sites.push_back({.kind = SiteKind::kUnattributed,
                             .name = "unattributed",
                             .copied_bytes = {peak.bytes - given}});
  }
}

void add_writers(const Peak& peak, StackTable::Exporter& stacks, Capture& capture) {
  double faults = 0;
  for (const auto& [stack, count] : peak.faults_by_writer) faults += static_cast<double>(count);
  if (faults == 0) return;
  // A shortfall that chance cannot explain is of copies that the kernel made, or of lost samples.
  auto bytes_each = static_cast<double>(kFaultPeriod * kPageBytes);
  const auto total = static_cast<double>(peak.bytes);
  if ((faults + 2 * std::sqrt(faults)) * bytes_each >= total) {
    bytes_each = total / faults;
  } else {
    capture.writers.push_back({{}, Tally{total - faults * bytes_each}.estimate()});
  }
  for (const auto& [stack, count] : peak.faults_by_writer) {
    const double bytes = static_cast<double>(count) * bytes_each;
    capture.writers.push_back({stacks.stack(stack), Tally{bytes, bytes * bytes_each}.estimate()});
  }
}

std::string title_of(const Owner& owner) {
  if (owner.kind == SiteKind::kHoles) return "malloc heap";
  if (owner.kind == SiteKind::kData) return "data and stacks";
  return owner.kind == SiteKind::kMapping ? "mapped arenas" : owner.name;
}

/// Cells hold resident pages in order of address, so gaps take no room.
PageMap draw_page_map(const Peak& peak) {
  constexpr uint64_t kMostCells = 16384;
  const auto bytes_of = [](const Duplicates::Share& share) { return share.pages.bytes(); };
  const Snapshot& parent = *std::ranges::max_element(peak.shares, {}, bytes_of)->birth;
  PageMap map;
  map.pages_per_cell = std::bit_ceil(parent.resident.bytes() / kPageBytes / kMostCells + 1);
  std::map<std::string, PageRegion> by_title;
  Range known;
  PageRegion* region = nullptr;
  for (const auto& [number, pages] : parent.resident.chunks) {
    std::array<uint32_t, kChunkPages> copies{};
    for (const Duplicates::Share& share : peak.shares) {
      for_each_page(share.pages.chunk(number), [&](size_t index) { ++copies[index]; });
    }
    for_each_page(pages, [&, first = number * kChunkPages](size_t index) {
      const uint64_t address = (first + index) * kPageBytes;
      if (!known.contains(address)) {
        const Region around = parent.region_at(address);
        known = around.range;
        const std::string title = title_of(around.owner);
        region = &by_title.try_emplace(title, PageRegion{title, address}).first->second;
      }
      if (region->resident.empty() || region->resident.back() == map.pages_per_cell) {
        region->resident.push_back(0);
        region->copies.push_back(0);
      }
      ++region->resident.back();
      region->copies.back() += copies[index];
    });
  }
  for (auto& [title, drawn] : by_title) map.regions.push_back(std::move(drawn));
  return map;
}

}  // namespace

void describe_peak(const Peak& peak, Sampling sampling, StackTable::Exporter& stacks,
                   Capture& capture) {
  if (peak.bytes == 0) return;
  if (const double total = peak.family.total(); total > 0) {
    const double scale = static_cast<double>(peak.bytes) / total;
    capture.parent_wrote_bytes = std::llround(peak.parent_wrote * scale);
    capture.children_wrote_bytes = std::llround((peak.parent_wrote + peak.children_wrote) * scale) -
                                   capture.parent_wrote_bytes;
  }
  capture.causes = peak.family.split(peak.bytes);
  add_sites(peak, sampling, stacks, capture);
  add_writers(peak, stacks, capture);
  capture.page_map = draw_page_map(peak);
}

}  // namespace cowherd::analyse
