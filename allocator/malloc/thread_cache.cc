#include "allocator/malloc/thread_cache.h"

#include <new>

namespace cowherd::dropin {
namespace {

constexpr size_t kLongestStack = 2048;
constexpr size_t kShortestStack = 2;
constexpr size_t kBytesPerStack = 128 * kKiB;
// A short stack of large slots that runs empty and full in turn may grow past that, to this length,
// while such excess in all stacks is within the budget.
constexpr size_t kSwingingStack = 32;
constexpr unsigned kTicksPerRound = 1024;

size_t usual_length(Tag tag) {
  if (tag == kSealed) return 64;
  return std::clamp(kBytesPerStack / slot_size_of(tag), kShortestStack, kLongestStack);
}

size_t room_for(Tag tag) {
  if (tag == kSealed) return usual_length(tag);
  const size_t size = slot_size_of(tag);
  const bool used = size % 16 == 0 && size <= largest_slot_size(page_map.page_size());
  return used ? std::max(usual_length(tag), kSwingingStack) : 0;
}

}  // namespace

ThreadCache* ThreadCache::create() {
  size_t pointers = 0;
  for (Tag tag = 0; tag < kTags; ++tag) pointers += 1 + room_for(tag);
  const size_t bytes = sizeof(ThreadCache) + pointers * sizeof(void*);
  std::byte* memory = os::map_sparse(align_up(bytes, os::page_size()));
  if (memory == nullptr) return nullptr;
  auto* cache = new (memory) ThreadCache;
  auto** next = reinterpret_cast<void**>(cache + 1);
  for (Tag tag = 0; tag < kTags; ++tag) {
    void** base = next + 1;
    cache->stacks_[tag] = {base, base};
    cache->extents_[tag] = {.base = base, .usual = static_cast<uint16_t>(usual_length(tag))};
    next = base + room_for(tag);
  }
  return cache;
}

void* ThreadCache::refill(SizeClass size_class, Arena& arena) {
  lengthen(size_class, Miss::kEmpty);
  void** base = extents_[size_class].base;
  const size_t wanted = (length(size_class) + 1) / 2;
  const size_t taken = arena.take_slots(size_class, {base, wanted});
  if (taken != wanted) std::copy(base + wanted - taken, base + wanted, base);
  std::atomic_signal_fence(std::memory_order_release);
  stacks_[size_class].top = base + taken;
  return pop(size_class);
}

void ThreadCache::overflow(Tag tag, void* block) {
  if (stacks_[tag].top[-1] == block) misuse::freed_twice(block);
  lengthen(tag, Miss::kFull);
  if (count(tag) == length(tag)) release_oldest(tag, tag == kSealed ? count(tag) : count(tag) / 2);
  push(tag, block);
}

void* ThreadCache::pop_large(size_t bytes) {
  if (large_ == nullptr || large_->bytes != align_up(bytes, page_map.page_size())) return nullptr;
  return reinterpret_cast<void*>(std::exchange(large_, nullptr)->start);
}

void ThreadCache::push_large(ArenaSpan& span) {
  if (&span == large_) misuse::freed_twice(reinterpret_cast<void*>(span.start));
  span.bytes <= budget_ / 4 ? replace_large(&span) : span.arena->release_large(span);
}

void ThreadCache::replace_large(ArenaSpan* span) {
  if (ArenaSpan* old = std::exchange(large_, span)) old->arena->release_large(*old);
}

void ThreadCache::flush() {
  replace_large(nullptr);
  for (Tag tag = 0; tag < kTags; ++tag) {
    if (length(tag) != 0) shorten(tag, 0);
  }
  excess_bytes_ = 0;  // A fork may have stopped its thread between two updates.
}

bool ThreadCache::tick() {
  if (++ticks_ % kTicksPerRound != 0) return false;
  replace_large(nullptr);
  for (Tag tag = 0; tag < kTags; ++tag) {
    if (std::exchange(extents_[tag].last_miss, Miss::kNone) == Miss::kNone)
      shorten(tag, length(tag) / 2);
  }
  return true;
}

void ThreadCache::lengthen(Tag tag, Miss miss) {
  const Miss previous = std::exchange(extents_[tag].last_miss, miss);
  const size_t usual = extents_[tag].usual;
  if (length(tag) < usual) {
    set_length(tag, std::clamp(2 * length(tag), kShortestStack, usual));
  } else if (previous != Miss::kNone && previous != miss && length(tag) < kSwingingStack &&
             excess_bytes_ < budget_) {
    set_length(tag, length(tag) + 1);
  }
}

void ThreadCache::shorten(Tag tag, size_t length) {
  if (count(tag) > length) release_oldest(tag, count(tag) - length);
  set_length(tag, length);
}

void ThreadCache::set_length(Tag tag, size_t new_length) {
  const size_t usual = extents_[tag].usual;
  excess_bytes_ += (std::max(new_length, usual) - std::max(length(tag), usual)) * slot_size_of(tag);
  stacks_[tag].limit = extents_[tag].base + new_length;
}

void ThreadCache::release_oldest(Tag tag, size_t released) {
  void** base = extents_[tag].base;
  const size_t kept = count(tag) - released;
  // The slots leave the stack first: a fork meanwhile loses them, and never frees them twice.
  stacks_[tag].top = base;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  Arena::release_slots({base, released});
  std::copy_n(base + released, kept, base);
  std::atomic_signal_fence(std::memory_order_release);
  stacks_[tag].top = base + kept;
}

}  // namespace cowherd::dropin
