#include "collector/boehm/supply.h"

namespace cowherd::gc::boehm {
namespace {

/// A list is about this long, so that it is still in the nearest cache when it is used.
constexpr size_t kListBytes = 4 * kKiB;
constexpr size_t kLargestGathered = 256;

}  // namespace

void* Supply::take(Kind kind, SizeClass size_class) {
  if (kind >= kPlainKinds || type_of(kind) >= type_limit)
    return allocate(type_of(kind), size_class);
  void*& first = spare_[kind][size_class];
  const size_t bytes = slot_size_of(size_class);
  // A profiler samples runs.
  if (first == nullptr && bytes <= kLargestGathered && gathers_ && profiling::hooks == nullptr) {
    first = gather(runs[bytes / kWordBytes][type_of(kind)]);
  }
  return first != nullptr ? pop(first) : allocate(type_of(kind), size_class);
}

/// Takes whole words of the bitmap, from where the run ended.
void* Supply::gather(cow_run& run) {
  auto* block = static_cast<Block*>(run.block);
  if (run.next != run.end || block == nullptr || block->used == 0 || block->sealed())
    return nullptr;
  const size_t size = block->slot_size;
  const bool zeroes = block->zeroes;
  void* first = nullptr;
  void* last = &first;
  size_t bytes = 0;
  SlotIndex from = run.end != nullptr ? block->slot_of(address_of(run.end)) : 0;
  for (from = align_down(from, kWordBits); from < block->slot_count && bytes < kListBytes;) {
    const size_t count = std::min<size_t>(kWordBits, block->slot_count - from);
    const uint64_t holes = ~block->bits[from / kWordBits] & low_bits(count);
    const uintptr_t start = block->address_of(from);
    for_each_bit(holes, 0, [&](size_t index) {
      const uintptr_t object = start + index * size;
      for (size_t offset = 0; zeroes && offset < size; offset += kGranule) {
        std::memset(field_at(object + offset), 0, kGranule);
        asm volatile("");  // A call of memset would take longer than these few stores.
      }
      store(std::exchange(last, field_at(object)), object);
    });
    if (holes != 0) block->bits[from / kWordBits] |= holes;
    bytes += std::popcount(holes) * size;
    from += count;
  }
  store(last, 0);
  run.next = reinterpret_cast<char*>(block->address_of(from));
  COW_KEEP_ORDER();
  run.end = run.next;
  gathered_ += bytes;
  return first;
}

void* Supply::take_list(Kind kind, size_t bytes) {
  if (bytes > kLargestQuick || type_of(kind) >= type_limit) return nullptr;
  void* list =
      kind < kPlainKinds ? std::exchange(spare_[kind][size_class_of(bytes)], nullptr) : nullptr;
  cow_run& run = runs[bytes / kWordBytes][type_of(kind)];
  char* const begin = std::exchange(run.next, run.end);
  const size_t size = run.slot_size;
  for (char* object = run.end; object != begin;) {
    object -= size;
    store(object, address_of(std::exchange(list, object)));
  }
  return list;
}

}  // namespace cowherd::gc::boehm
