#include "allocator/malloc/thread_cache.h"

#include <new>

namespace cowherd::dropin {
namespace {

constexpr size_t kLongestStack = 2048;
constexpr size_t kShortestStack = 2;
constexpr size_t kBytesPerStack = 128 * kKiB;
constexpr unsigned kTicksPerRound = 1024;

size_t longest_stack(Tag tag) {
  if (tag == kSealed) return 64;
  const size_t size = slot_size_of(tag);
  if (size % 16 != 0 || size > largest_slot_size(page_map.page_size())) return 0;
  return std::clamp(kBytesPerStack / size, kShortestStack, kLongestStack);
}

}  // namespace

ThreadCache* ThreadCache::create() {
  size_t pointers = 0;
  for (Tag tag = 0; tag < kTags; ++tag) pointers += 1 + longest_stack(tag);
  const size_t bytes = sizeof(ThreadCache) + pointers * sizeof(void*);
  std::byte* memory = os::map_sparse(align_up(bytes, os::page_size()));
  if (memory == nullptr) return nullptr;
  auto* cache = new (memory) ThreadCache;
  auto** next = reinterpret_cast<void**>(cache + 1);
  for (Tag tag = 0; tag < kTags; ++tag) {
    void** base = next + 1;
    cache->stacks_[tag] = {base, base};
    cache->extents_[tag] = {.base = base, .longest = static_cast<uint16_t>(longest_stack(tag))};
    next = base + longest_stack(tag);
  }
  return cache;
}

void* ThreadCache::refill(SizeClass size_class, Arena& arena) {
  lengthen(size_class);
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
  lengthen(tag);
  if (count(tag) == length(tag)) release_oldest(tag, tag == kSealed ? count(tag) : count(tag) / 2);
  push(tag, block);
}

void ThreadCache::flush() {
  for (Tag tag = 0; tag < kTags; ++tag) shorten(tag, 0);
}

bool ThreadCache::tick() {
  if (++ticks_ % kTicksPerRound != 0) return false;
  for (Tag tag = 0; tag < kTags; ++tag) {
    if (!std::exchange(extents_[tag].missed, false)) shorten(tag, length(tag) / 2);
  }
  return true;
}

void ThreadCache::lengthen(Tag tag) {
  Extent& extent = extents_[tag];
  extent.missed = true;
  stacks_[tag].limit =
      extent.base + std::clamp<size_t>(2 * length(tag), kShortestStack, extent.longest);
}

void ThreadCache::shorten(Tag tag, size_t length) {
  if (count(tag) > length) release_oldest(tag, count(tag) - length);
  stacks_[tag].limit = extents_[tag].base + length;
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
