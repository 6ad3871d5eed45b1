// Taking blocks and giving them back. Sweeping is in sweep.cc.
#include "collector/space.h"

#include "collector/watch.h"

namespace cowherd::gc {
namespace {

/// How much to sweep in search of a free slot before taking a new page for it.
constexpr size_t kSlotsToSweepFirst = 16 * kKiB;

void set_scan(Block& block, const Type& type) {
  const auto set = [&](size_t offset, ScanKind kind, uintptr_t operand) {
    block.scan_offset = offset + kind;
    block.scan_operand = operand;
  };
  const uint64_t mask = block.clip(type.mask);
  if (type.trace != nullptr) return set(0, kScanTrace, reinterpret_cast<uintptr_t>(type.trace));
  if (type.conservative) return set(0, kScanConservative, block.slot_size);
  if (type.tail_from >= block.slot_size) return set(0, kScanMask, mask);
  if (mask != 0) return set(0, kScanMaskAndTail, cowherd::address_of(&block));
  set(type.tail_from, kScanRange, block.slot_size - type.tail_from);
}

size_t ages_bytes(const Block& block) { return block.word_count() * sizeof(Ages); }

}  // namespace

Space::Space(const Settings& settings)
    : settings_(settings),
      pages_(map_, {.source = settings.page_source == COW_SOURCE_MALLOC ? PageSource::kMalloc
                                                                        : PageSource::kMmap,
                    .descriptor_bytes = sizeof(Block),
                    .bitmap_planes = Block::kPlanes,
                    .on_purged = watch::purge}) {}

bool Space::within_limit(size_t more_bytes) const {
  return settings_.heap_limit == 0 || pages_.used_bytes() + more_bytes <= settings_.heap_limit;
}

Block* Space::take(Type& type, SizeClass size_class, bool even_nearly_full) {
  Bin* bin = types_.bin(type, size_class);
  if (bin == nullptr) return nullptr;
  const bool with_ages = settings_.generational == COW_ON;
  // A nearly full block costs a visit to the lock, and a sweep, for the sake of a slot or two.
  const size_t buckets = even_nearly_full ? Bin::kBuckets : Bin::kBuckets - 1;
  for (bool searched = false;;) {
    Block* block = nullptr;
    if (settings_.fullest_first == COW_OFF) {
      block = static_cast<Block*>(bin->take_fullest(1 + turn_++ % buckets));
    }
    if (block == nullptr) block = static_cast<Block*>(bin->take_fullest(buckets));
    if (block == nullptr && sweeping_ && !std::exchange(searched, true)) {
      sweep_some(kSlotsToSweepFirst);
      continue;
    }
    if (block == nullptr && pages_.dirty_bytes() == 0) {
      block = static_cast<Block*>(sealing_.instead_of_growing(*bin, pages_.used_bytes()));
    }
    if (block == nullptr) break;
    if (!sweep_if_waiting(*block)) return hand_out(*block, with_ages);
  }
  const bool may_grow = within_limit(span_bytes_for(slot_size_of(size_class), pages_.page_size()));
  Block* block = may_grow ? adopt(pages_.allocate_slots(size_class), type) : nullptr;
  if (block == nullptr) block = take_any(*bin);
  if (block == nullptr) return nullptr;
  block->bin = bin;
  return hand_out(*block, with_ages);
}

/// For a heap that cannot grow: a block with a free slot, however full or shared it is.
Block* Space::take_any(Bin& bin) {
  for (;;) {
    Span* span = bin.take_fullest();
    if (span == nullptr && (span = bin.next_sealed()) != nullptr) unseal(*span);
    auto* block = static_cast<Block*>(span);
    if (block == nullptr || !sweep_if_waiting(*block)) return block;
  }
}

Block* Space::take_large(Type& type, size_t bytes) {
  if (bytes > PageHeap::kLargestRequest || !within_limit(align_up(bytes, pages_.page_size()))) {
    return nullptr;
  }
  Block* block = adopt(pages_.allocate_large(align_up(bytes, kWordBytes)), type);
  if (block == nullptr) return nullptr;
  return hand_out(*block, settings_.generational == COW_ON && !is_huge_array(*block));
}

Block* Space::adopt(Span* span, Type& type) {
  if (span == nullptr) return nullptr;
  auto& block = static_cast<Block&>(*span);
  set_scan(block, type);
  block.type = type.id;
  block.zeroes = !type.uninitialized;
  block.watches = block.scan_operand != 0 && !type.no_barriers && settings_.generational == COW_ON;
  // A barrier may be run on any object, so the table must reach them all.
  if (!watch::regions.cover(block.start, block.bytes)) {
    pages_.release(block);
    return nullptr;
  }
  map_.tag(block.start).store(epoch_, std::memory_order_relaxed);
  census_.available_slots += block.slot_count;
  lowest_address_ = std::min(lowest_address_, block.start);
  highest_address_ = std::max(highest_address_, block.end());
  return &block;
}

Block* Space::hand_out(Block& block, bool with_ages) {
  if (with_ages && block.ages == nullptr) {
    if (active_.reserve_more(1)) block.ages = static_cast<Ages*>(ages_.allocate(ages_bytes(block)));
    if (block.ages == nullptr) {
      settle(block);
      return nullptr;
    }
    for (size_t word = 0; block.used != 0 && word < block.word_count(); ++word) {
      block.ages[word].visited = block.ages[word].old = block.bits[word];
    }
    if (!block.active) active_.push(&block);
    block.active = true;
  }
  block.taken = true;
  return &block;
}

void Space::drop_ages(Block& block) {
  if (block.ages != nullptr) ages_.release(std::exchange(block.ages, nullptr), ages_bytes(block));
}

void Space::give_back(Block& block) {
  const size_t added = block.allocated().count() - block.used;
  block.used += added;
  block.taken = false;
  block.zeroed = false;
  census_.used_slots += added;
  census_.used_bytes += added * block.slot_size;
  census_.total_allocated += added;
  if (block.ages == nullptr) census_.old_slots += added;
  settle(block);
}

void Space::free(Slot object) {
  Block& block = *object.block;
  block.allocated().clear(object.index);
  --block.used;
  --census_.used_slots;
  --census_.old_slots;
  census_.used_bytes -= block.slot_size;
  ++census_.total_freed;
  settle(block);
}

void Space::release_evacuated() {
  const size_t bytes_before = pages_.used_bytes();
  active_.erase_if([](const Block* block) { return block->evacuated; });
  for_each_block([&](Block& block) {
    if (!block.evacuated) return;
    // The copies were counted as new objects, and as old ones only in a block without ages.
    const size_t moved = std::exchange(block.used, 0);
    census_.used_slots -= moved;
    census_.used_bytes -= moved * block.slot_size;
    census_.total_allocated -= moved;
    if (settings_.generational == COW_OFF) census_.old_slots -= moved;
    drop_ages(block);
    block.active = block.evacuated = false;
    std::fill_n(block.bits, block.word_count(), 0);
    if (settings_.verify == COW_ON) quarantine(block, {0, block.slot_count});
    settle(block);
  });
  if (pages_.used_bytes() > bytes_before / 2) return;
  pages_.repack_bitmaps();
  ages_.repack([&](auto move) {
    for (Block* block : active_) {
      if (block->ages != nullptr) move(block->ages, ages_bytes(*block));
    }
  });
}

/// Puts a block that no thread has taken where it now belongs.
void Space::settle(Block& block) {
  if (block.bin != nullptr) {
    const bool usable = !block.finalizing && block.quarantine == 0;
    usable && (block.used != 0 || block.active) ? block.bin->file(block) : block.bin->remove(block);
  }
  if (block.used != 0 || block.active || block.finalizing || block.quarantine != 0) return;
  census_.available_slots -= block.slot_count;
  map_.tag(block.start).store(0, std::memory_order_relaxed);
  pages_.release(block);
}

void Space::trim(size_t keep, size_t most) {
  if (settings_.return_pages == COW_ON) pages_.trim(keep, most);
}

void Space::purge_holes() {
  if (settings_.return_pages == COW_OFF) return;
  for_each_block([](const Block& block) {
    if (!block.finalizing) block.purge_holes();
  });
}

void Space::touch_some_marks() {
  constexpr size_t kParts = 32;
  for (size_t left = pages_.used_bytes() / pages_.page_size() / kParts; left != 0; --left) {
    const auto* block = static_cast<Block*>(touch_cursor_.next());
    if (block == nullptr) return;
    block->marks().word(0) = 0;
  }
}

void Space::seal_all() {
  for_each_block([](Block& block) {
    if (block.bin != nullptr) seal(block);
  });
}

void Space::reopen_all() {
  if (!has_forked_) return;
  const os::Pagemap pagemap = os::Pagemap::of_this_process();
  for_each_block([&](Block& block) {
    if (!block.sealed()) return;
    reopen(block, pagemap);
    settle(block);
  });
}

void Space::after_fork(bool in_child) {
  has_forked_ = true;
  in_child ? sealing_.after_fork_in_child() : sealing_.after_fork_in_parent();
}

void Space::verify() const {
  pages_.verify();
  types_.verify();
  Census counted;
  size_t active = 0;
  for_each_block([&](const Block& block) {
    COWHERD_CHECK(!block.taken && (block.ages == nullptr || block.active));
    active += block.active ? 1 : 0;
    counted.available_slots += block.slot_count;
    counted.used_slots += block.used;
    counted.used_bytes += block.used * block.slot_size;
    for (size_t word = 0; word < block.word_count(); ++word) {
      const uint64_t old = block.old_word(word);
      counted.old_slots += std::popcount(old);
      COWHERD_CHECK(((old | block.marks().word(word)) & ~block.bits[word]) == 0);
      COWHERD_CHECK(block.ages == nullptr || block.ages[word].visited == old);
    }
  });
  COWHERD_CHECK(active == active_.size() && counted.old_slots == census_.old_slots);
  COWHERD_CHECK(counted.available_slots == census_.available_slots);
  COWHERD_CHECK(counted.used_slots == census_.used_slots &&
                counted.used_bytes == census_.used_bytes);
  COWHERD_CHECK(census_.total_allocated - census_.total_freed == census_.used_slots);
}

}  // namespace cowherd::gc
