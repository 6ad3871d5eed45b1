#include "tools/analyse/member.h"

#include <cstring>

namespace cowherd::analyse {
namespace {

using preload::Level;

uint32_t count_changed(std::span<const std::byte> before, std::span<const std::byte> now) {
  if (std::memcmp(before.data(), now.data(), now.size()) == 0) return 0;
  uint32_t changed = 0;
  for (size_t index = 0; index < now.size(); ++index) changed += now[index] != before[index];
  return changed;
}

}  // namespace

void Member::allocate(Level level, Range range, StackId stack, uint8_t flags) {
  Block block{.address = range.start,
              .size = range.bytes(),
              .generation = generation_,
              .sampled = (flags & preload::kSampled) != 0 && stack != kNoStack,
              .stack = stack,
              .born_after = latest_ ? latest_->fork : 0};
  if ((flags & preload::kInPlace) != 0 && last_released_.address == block.address) {
    block.born_after = last_released_.born_after;
    range.start = last_released_.range().end;
  }
  if (latest_) note_reuse(level, range);
  if (const auto replaced = table(level).insert(block)) account_release(level, *replaced);
  if (!block.sampled) return;
  const double chance = sampling_.chance(block.size);
  heap_.allocate({stack, level}, block.size, chance);
  sizes_->add(block.size, chance);
}

void Member::release(Level level, uint64_t address) {
  if (const std::optional<Block> block = table(level).take(address)) {
    account_release(level, *block);
    last_released_ = *block;
  }
}

void Member::restore(Level level, uint64_t address) {
  const Block& block = last_released_;
  if (block.address != address) return;
  table(level).insert(block);
  if (!block.sampled) return;
  const Tally bytes =
      Tally::of_sample(static_cast<double>(block.size), sampling_.chance(block.size));
  if (block.generation == generation_) {
    heap_.restore({block.stack, level}, bytes);
  } else {
    inherited_bytes_ += bytes;
  }
}

void Member::account_release(Level level, const Block& block) {
  if (!block.sampled) return;
  const double chance = sampling_.chance(block.size);
  if (block.generation == generation_) {
    heap_.release({block.stack, level}, block.size, chance);
  } else {
    inherited_bytes_ -= Tally::of_sample(static_cast<double>(block.size), chance);
  }
}

void Member::move(Level level, uint64_t address, uint64_t destination) {
  std::optional<Block> block = table(level).take(address);
  if (!block) return;
  block->address = destination;
  block->born_after = latest_ ? latest_->fork : 0;
  note_reuse(level, block->range());
  if (const auto replaced = table(level).insert(*block)) account_release(level, *replaced);
}

void Member::note_reuse(Level level, Range range) {
  if (range.bytes() == 0) return;
  for (PageNumber page = range.first_page(); page < range.end_page(); ++page) {
    if (preload::is_selected(page) && baseline_.holds(page)) {
      logs_[page].reused[static_cast<size_t>(level)] = true;
    }
  }
}

void Member::compare(Level level, uint64_t owner, uint64_t address,
                     std::span<const std::byte> bytes) {
  const PageNumber page = address / kPageBytes;
  const Block* block = table(level).find(owner);
  if (block == nullptr || !latest_ || block->born_after == latest_->fork) return;
  const SavedPage* saved = baseline_.saved(page);
  const Block* inherited = latest_->blocks[static_cast<size_t>(level)].find(owner);
  if (saved == nullptr || inherited == nullptr) return;
  const uint64_t count = (Range{address, address + bytes.size()} & inherited->range() &
                          block->range() & range_of_page(page))
                             .bytes();
  const uint32_t changed =
      count_changed(std::span(saved->bytes).subspan(address % kPageBytes), bytes.first(count));
  if (changed != 0) logs_[page].changed[owner] += changed;
}

void Member::map(const MappingTable::Entry& entry) {
  discard(entry.range);
  mappings_.insert(entry);
}

void Member::unmap(Range range) {
  discard(range);
  mappings_.erase(range);
}

void Member::discard(Range range) { baseline_.forget(range); }

void Member::update(Scan scan) {
  scan_ = std::move(scan);
  profiler_bytes_ = 0;
  const auto leave_out = [&](Range range) {
    const uint64_t exclusive = scan_.exclusive.bytes_in(range);
    profiler_bytes_ += exclusive + (scan_.present.bytes_in(range) - exclusive) / kin_.use_count();
    scan_.present.erase(range);
    scan_.exclusive.erase(range);
  };
  for (const MappingTable::Entry& entry : mappings_.overlapping({0, UINT64_MAX})) {
    if (entry.owner == preload::MappingOwner::kProfiler) leave_out(entry.range);
  }
  baseline_.forget_all_but(scan_.present);
  if (!has_relatives()) whole_huge_ = {};
  for (auto& [number, pages] : whole_huge_.chunks) {
    pages &= scan_.huge.chunk(number);
    scan_.exclusive.chunks[number] &= ~pages;
  }
}

Verdict Member::judge(PageNumber page) const {
  std::vector<std::byte> now(kPageBytes);
  return read_page && read_page(page, now) ? judge(page, now) : Verdict{};
}

Verdict Member::judge(PageNumber page, std::span<const std::byte> now) const {
  static const PageLog kNothing;
  const SavedPage* saved = baseline_.saved(page);
  if (saved == nullptr) return {};
  const auto logged = logs_.find(page);
  const PageLog& log = logged != logs_.end() ? logged->second : kNothing;
  const Range whole = range_of_page(page);
  const std::span<const std::byte> before = saved->bytes;
  Verdict verdict{.changed_bytes = count_changed(before, now)};

  // The innermost allocator that has blocks on the page says what they are.
  bool has_blocks = false;
  bool written = false;
  bool reused = false;
  for (const Level level : {Level::kObject, Level::kMalloc}) {
    const auto index = static_cast<size_t>(level);
    latest_->blocks[index].for_each_frozen(whole, [&](const Block& block) {
      const Range part = block.range() & whole;
      uint32_t changed = 0;
      if (const auto gone = log.changed.find(block.address); gone != log.changed.end()) {
        changed = std::min<uint64_t>(gone->second, part.bytes());
      } else if (const Block* live = blocks_[index].find(block.address);
                 live != nullptr && live->born_after == block.born_after) {
        const uint64_t offset = part.start - whole.start;
        changed = count_changed(before.subspan(offset),
                                now.subspan(offset, (part & live->range()).bytes()));
      }
      if (block.stack != kNoStack) {
        verdict.witnesses.push_back(
            {{block.stack, level}, block.size, static_cast<uint32_t>(part.bytes()), changed});
      }
      written |= changed != 0;
      return has_blocks = true;
    });
    reused = log.reused[index];
    if (has_blocks || reused) break;
  }

  const bool is_malloc_page = latest_->region_at(whole.start).owner.kind == SiteKind::kHoles;
  const bool changed = verdict.changed_bytes != 0;
  if (written) {
    verdict.cause = Cause::kWritten;
  } else if (reused) {
    verdict.cause = Cause::kHoleReuse;
  } else if (has_blocks) {
    verdict.cause = changed ? Cause::kAllocator : Cause::kTouched;
  } else if (is_malloc_page) {
    verdict.cause = Cause::kAllocator;
  } else {
    verdict.cause = changed ? Cause::kWritten : Cause::kTouched;
  }
  return verdict;
}

void Member::save_selected(PageNumber page) {
  auto copy = std::make_shared<SavedPage>();
  copy->bytes.resize(kPageBytes);
  if (!read_page(page, copy->bytes)) return baseline_.save(page, nullptr);
  if (const SavedPage* earlier = baseline_.saved(page)) {
    copy->birth = judge(page, copy->bytes);
    if (copy->birth.changed_bytes == 0 && earlier->birth.cause != Cause::kUnknown) {
      copy->birth = earlier->birth;
    }
  }
  baseline_.save(page, std::move(copy));
}

Member Member::fork(ForkId id) {
  if (!has_relatives()) {
    baseline_ = {};
    writers_.clear();
  }
  for (const auto& [number, pages] : scan_.exclusive.chunks) {
    baseline_.begin_versions(number, pages, id);
    if (!read_page) continue;
    for_each_page(pages, [&, first = number * kChunkPages](size_t index) {
      if (preload::is_selected(first + index)) save_selected(first + index);
    });
  }
  for (BlockTable& blocks : blocks_) blocks.freeze();
  latest_ = std::make_shared<Snapshot>(id, blocks_, scan_.present, mappings_, scan_.mappings);
  logs_.clear();
  whole_huge_ = scan_.huge;
  scan_.exclusive = {};
  faults = 0;

  Member child(sampling_, *sizes_);
  child.generation_ = generation_ + 1;
  child.kin_ = kin_;
  child.blocks_ = blocks_;
  child.mappings_ = mappings_;
  child.inherited_bytes_ = inherited_bytes_;
  child.inherited_bytes_ += heap_.total().live_bytes;
  child.birth_ = child.latest_ = latest_;
  child.baseline_ = baseline_;
  child.whole_huge_ = whole_huge_;
  return child;
}

}  // namespace cowherd::analyse
