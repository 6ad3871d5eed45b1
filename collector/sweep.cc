// The sweeping half of Space. A sweep reads and writes side bits, 64 slots at a time, and never
// looks at an object.
#include <cstring>

#include "collector/profiling.h"
#include "collector/space.h"
#include "collector/watch.h"

namespace cowherd::gc {
namespace {

constexpr uint8_t kQuarantineCollections = 16;
constexpr int kPoison = 0xdb;
/// What visiting a block costs, in slots' worth of sweeping.
constexpr size_t kSlotsPerVisit = 256;

}  // namespace

void Space::sweep_active(Verdict verdict, Aging aging) {
  touch_cursor_ = pages_.spans();
  if (verdict.old_by_marks) {
    COWHERD_CHECK(!sweeping_);
    sweeping_ = true;
    ++epoch_;
    sweep_cursor_ = pages_.spans();
    kept_bytes_ = census_.used_bytes;
  }
  active_.erase_if([&](Block* block) {
    sweep(*block, verdict, aging);
    const bool stays = block->ages != nullptr || (block->used != 0 && type_of(*block).no_barriers);
    if (!stays) block->active = false;
    settle(*block);
    return !stays;
  });
}

void Space::sweep_some(size_t slots) {
  while (sweeping_ && slots != 0) {
    auto* block = static_cast<Block*>(sweep_cursor_.next());
    if (block == nullptr) {
      sweeping_ = false;
      // The marks are clear again, and in pages that marking made this process's own.
      if (has_forked_) purge_marks();
      return;
    }
    slots -= std::min<size_t>(slots, block->slot_count + kSlotsPerVisit);
    sweep_if_waiting(*block);
  }
}

bool Space::sweep_if_waiting(Block& block) {
  if (!sweeping_ || map_.tag(block.start).load(std::memory_order_relaxed) == epoch_) return false;
  sweep(block, {.young_by_marks = true, .old_by_marks = true}, {});
  settle(block);
  return true;
}

void Space::sweep(Block& block, Verdict verdict, Aging aging) {
  size_t freed = 0;
  bool has_young = false;
  const bool buries = type_of(block).finalize != nullptr || settings_.verify == COW_ON;
  for (size_t word = 0; word < block.word_count(); ++word) {
    if (const uint64_t dead = block.bits[word] & ~verdict.survivors(block, word); dead != 0) {
      freed += std::popcount(dead);
      census_.old_slots -= std::popcount(dead & block.old_word(word));
      block.bits[word] &= ~dead;
      profiling::freeing(block, word, dead);
      if (buries) bury(block, word, dead);
    }
    if (verdict.old_by_marks) store_if_changed(block.marks().word(word), uint64_t{0});
    if (block.ages != nullptr) has_young |= age(block, word, aging);
  }
  if (!has_young) drop_ages(block);
  store_if_changed<uint32_t>(block.used, block.used - freed);
  census_.used_slots -= freed;
  census_.used_bytes -= freed * block.slot_size;
  census_.total_freed += freed;
  if (verdict.old_by_marks) {
    kept_bytes_ -= freed * block.slot_size;
    map_.tag(block.start).store(epoch_, std::memory_order_relaxed);
  }
}

/// Makes the young survivors of one word older. Returns whether any is still young.
bool Space::age(Block& block, size_t word, Aging aging) {
  Ages& ages = block.ages[word];
  const uint64_t young = block.bits[word] & ~ages.old;
  const uint64_t first_time = young & ~ages.once & ~ages.twice;
  const uint64_t promoted = aging.to_old ? young : young & ages.twice;
  const uint64_t old = (ages.old & block.bits[word]) | promoted;
  ages = {.visited = old, .old = old, .once = first_time & ~old, .twice = young & ages.once & ~old};
  if (young == 0) return false;
  census_.old_slots += std::popcount(promoted);
  if (aging.marking && promoted != 0) block.marks().word(word) |= promoted;
  // What an object refers to now is at least as old as it is. Only a later store can change that,
  // so watching from now on spares promotion a scan for references to younger objects.
  if (block.watches) {
    for_each_run(first_time, word * kWordBits, [&](SlotRange run) {
      watch::start(block.address_of(run.begin), block.address_of(run.end));
    });
  }
  return young != promoted;
}

void Space::bury(Block& block, size_t word, uint64_t dead) {
  if (type_of(block).finalize != nullptr) {
    block.doomed().word(word) |= dead;
    if (!block.finalizing) queue_to_finalize(block);
    if (settings_.verify == COW_ON) block.quarantine = kQuarantineCollections;
  } else {
    for_each_run(dead, word * kWordBits, [&](SlotRange run) { quarantine(block, run); });
  }
}

/// A slot that is used again at once would hide a dangling reference to it.
void Space::quarantine(Block& block, SlotRange slots) {
  block.quarantine = kQuarantineCollections;
  if (block.sealed()) return;
  std::memset(reinterpret_cast<void*>(block.address_of(slots.begin)), kPoison,
              slots.size() * block.slot_size);
}

void Space::shorten_quarantine(unsigned collections) {
  for_each_block([&](Block& block) {
    if (block.quarantine == 0) return;
    block.quarantine -= std::min<unsigned>(block.quarantine, collections);
    settle(block);
  });
}

void Space::doom_all() {
  for_each_block([&](Block& block) {
    if (type_of(block).finalize == nullptr) return;
    for (size_t word = 0; word < block.word_count(); ++word) bury(block, word, block.bits[word]);
  });
}

// The queue is linked through `next`, which a block that is in no bin has no use for.
void Space::queue_to_finalize(Block& block) {
  if (block.bin != nullptr) block.bin->remove(block);
  block.finalizing = true;
  block.next = doomed_.exchange(&block, std::memory_order_relaxed);
}

Block* Space::next_to_finalize() {
  Block* block = doomed_.load(std::memory_order_relaxed);
  if (block != nullptr) doomed_.store(static_cast<Block*>(block->next), std::memory_order_relaxed);
  return block;
}

void Space::finalized(Block& block) {
  if (block.doomed().count() != 0) return queue_to_finalize(block);
  block.finalizing = false;
  settle(block);
}

}  // namespace cowherd::gc
