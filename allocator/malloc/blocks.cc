#include "allocator/malloc/blocks.h"

#include <cerrno>
#include <cstring>

namespace cowherd::dropin {
namespace {

/// A block that realloc cannot grow to this size where it lies gets a mapping of its own. Below it,
/// copying into pages that are resident is cheaper than faulting new ones in.
constexpr size_t kMappedBytes = 32 * kMiB;

void* or_no_memory(void* block) {
  if (block == nullptr) errno = ENOMEM;
  return block;
}

bool can_serve(size_t bytes) { return bytes <= PageHeap::kLargestRequest && heap::ready(); }
bool fits_a_slot(size_t bytes) { return bytes <= largest_slot_size(page_map.page_size()); }
size_t whole_pages(size_t bytes) { return align_up(bytes, page_map.page_size()); }

/// Keeping a block spares a copy, and wastes at most half of it.
bool suits(size_t usable, size_t bytes) {
  return bytes <= usable && std::max(bytes, kAlignment) > usable / 2;
}

void* move(void* block, size_t usable, size_t bytes) {
  // A block that grows by a little is likely to grow again.
  const size_t roomy = usable + usable / 4;
  void* moved = bytes > usable && bytes < roomy ? allocate(roomy) : nullptr;
  if (moved == nullptr) moved = allocate(bytes);
  if (moved == nullptr) return bytes <= usable ? block : nullptr;
  std::memcpy(moved, block, std::min(usable, bytes));
  release(block);
  return moved;
}

void* reallocate_mapped(void* block, size_t bytes) {
  MappedBlocks& mapped = heap::mapped_blocks();
  const size_t usable = mapped.size_of(block);
  if (whole_pages(bytes) == usable) return block;
  void* resized = fits_a_slot(bytes) ? nullptr : mapped.resize(block, whole_pages(bytes));
  return resized != nullptr ? resized : move(block, usable, bytes);
}

[[gnu::noinline]] void* reallocate_slowly(void* block, size_t bytes) {
  if (!can_serve(bytes)) return or_no_memory(nullptr);
  ArenaSpan* span = span_of(block);
  if (span == nullptr) return reallocate_mapped(block, bytes);
  const size_t usable = span->slot_size;
  const bool large = span->bin == nullptr;
  if (large && (bytes > usable / 2 || !fits_a_slot(bytes))) {
    const size_t wanted = whole_pages(bytes);
    if ((wanted <= usable && wanted >= usable - usable / 4) ||
        span->arena->resize_large(*span, wanted))
      return block;
  }
  if (suits(usable, bytes)) return block;
  if (bytes >= kMappedBytes && bytes > usable) {
    if (void* mapped = heap::mapped_blocks().create(whole_pages(bytes), block, usable, large)) {
      release(block);
      return mapped;
    }
  }
  return move(block, usable, bytes);
}

}  // namespace

void* allocate_slowly(size_t bytes) {
  if (fits_a_slot(bytes)) {
    if (void* block = this_cache->pop(aligned_class_of(bytes))) return block;
  }
  if (!can_serve(bytes)) return or_no_memory(nullptr);
  return or_no_memory(fits_a_slot(bytes) ? heap::take_slot(aligned_class_of(bytes))
                                         : heap::take_large({.bytes = bytes}));
}

void release_slowly(void* block, Tag tag) {
  if (block == nullptr) return;
  if (tag != kNoSlots) return heap::release_slot(tag, block);
  ArenaSpan* span = span_of(block);
  span != nullptr ? heap::release_large(*span) : heap::mapped_blocks().release(block);
}

size_t usable_size_slowly(const void* block) {
  if (block == nullptr) return 0;
  const Span* span = span_of(block);
  return span != nullptr ? span->slot_size : heap::mapped_blocks().size_of(block);
}

void* allocate_zeroed(size_t bytes) {
  // Only whole spans are known to be zero, so from one page upwards a block gets its own.
  if (bytes > kTabledBytes && can_serve(bytes) && bytes >= page_map.page_size()) {
    return or_no_memory(heap::take_large({.bytes = bytes, .zeroed = true}));
  }
  void* block = allocate(bytes);
  return block != nullptr ? std::memset(block, 0, bytes) : nullptr;
}

void* allocate_aligned(size_t bytes, size_t alignment) {
  if (!can_serve(std::max(bytes, alignment))) return or_no_memory(nullptr);
  bytes = std::max<size_t>(bytes, 1);
  if (alignment <= page_map.page_size()) return allocate(align_up(bytes, alignment));
  return or_no_memory(heap::take_large({.bytes = bytes, .alignment = alignment}));
}

void* reallocate(void* block, size_t bytes) {
  const size_t usable = kSlotSizes[page_map.find_tag(address_of(block))];
  if (usable == 0 || bytes >= kMappedBytes) return reallocate_slowly(block, bytes);
  return suits(usable, bytes) ? block : move(block, usable, bytes);
}

}  // namespace cowherd::dropin
