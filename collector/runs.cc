#include "collector/runs.h"

#include <cstring>

#include "collector/watch.h"

namespace cowherd::gc {
namespace {

// Runs start short, so that a rare type costs little, and stay short enough that what was zeroed
// is still in the nearest cache when it is used.
constexpr size_t kFirstRunBytes = 512;
constexpr size_t kLongestRunBytes = 8 * kKiB;

void give_back(Space& space, cow_run& run) {
  auto* block = static_cast<Block*>(run.block);
  if (block == nullptr) return;
  if (run.next < run.end) {
    const SlotIndex first = block->slot_of(address_of(run.next));
    block->allocated().clear({first, first + (run.end - run.next) / run.slot_size});
  }
  space.give_back(*block);
  run.next = run.end = nullptr;
  run.block = nullptr;
}

}  // namespace

void make_ready(Block& block, SlotRange slots) {
  const uintptr_t begin = block.address_of(slots.begin);
  const uintptr_t end = block.address_of(slots.end);
  if (block.zeroes && !block.zeroed) std::memset(reinterpret_cast<void*>(begin), 0, end - begin);
  if (block.watches) watch::stop(begin, end);
  COW_KEEP_ORDER();
  block.allocated().set(slots);
}

void* Runs::allocate(cow_type type, SizeClass size_class) {
  if (type >= type_limit) return nullptr;
  cow_run& run = run_for(type, size_class);
  if (run.next == run.end && !extend(run)) return nullptr;
  char* object = std::exchange(run.next, run.next + run.slot_size);
  COW_KEEP_ORDER();
  return object;
}

bool Runs::extend(cow_run& run) {
  auto* block = static_cast<Block*>(run.block);
  if (block == nullptr) return false;
  const SlotIndex from = run.end != nullptr ? block->slot_of(address_of(run.end)) : 0;
  SlotRange slots = block->next_free_run(from, run.longest);
  if (slots.empty()) return false;
  if (slots.size() == run.longest && !one_at_a_time_ &&
      2 * size_t{run.longest} * run.slot_size <= kLongestRunBytes) {
    run.longest *= 2;
  } else if (from == 0 && block->zeroed && run.longest * run.slot_size > kLongestRunBytes / 2) {
    os::populate(reinterpret_cast<void*>(block->start), block->bytes);
  }
  if (profiling::hooks != nullptr) slots = profiling::allocating(stream_of(run), *block, slots);
  make_ready(*block, slots);
  uncharged_ += slots.size() * run.slot_size;
  // `next` passes `end` first, so a child forked in between finds no slots to give back.
  COW_KEEP_ORDER();
  run.next = reinterpret_cast<char*>(block->address_of(slots.begin));
  COW_KEEP_ORDER();
  run.end = reinterpret_cast<char*>(block->address_of(slots.end));
  return true;
}

bool Runs::renew(Space& space, Type& type, SizeClass size_class, bool even_nearly_full) {
  if (type.id >= type_limit && !make_room_for(space, type.id)) return false;
  cow_run& run = run_for(type.id, size_class);
  if (run.slot_size == 0) {
    if (!in_use_.push(&run)) return false;
    run.slot_size = slot_size_of(size_class);
    run.longest = one_at_a_time_ ? 1 : std::max<size_t>(1, kFirstRunBytes / run.slot_size);
  }
  give_back(space, run);
  if (profiling::hooks != nullptr) stream_of(run) = {type.name, 0};
  run.block = space.take(type, size_class, even_nearly_full);
  return run.block != nullptr;
}

void Runs::retire(Space& space) {
  for (cow_run* run : in_use_) {
    give_back(space, *run);
    run->slot_size = 0;
  }
  in_use_.clear();
}

bool Runs::make_room_for(Space& space, cow_type type) {
  // An odd length keeps the rows from competing for the same sets of the cache.
  const size_t row_length = 2 * std::bit_ceil<size_t>(type + 1) + 1;
  const size_t halves = profiling::hooks != nullptr ? 2 : 1;
  os::Mapping table(halves * kSizeClasses * row_length * sizeof(cow_run));
  if (!table) return false;
  retire(space);
  table_ = std::move(table);
  type_limit = row_length;
  for (size_t words = 0; words < std::size(runs); ++words) {
    runs[words] = &run_for(0, size_class_of(words * kWordBytes));
  }
  return true;
}

}  // namespace cowherd::gc
