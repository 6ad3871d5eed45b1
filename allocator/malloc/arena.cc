#include "allocator/malloc/arena.h"

#include <sys/single_threaded.h>

#include <optional>

#include "allocator/malloc/misuse.h"

namespace cowherd::dropin {

constinit PageMap page_map;

namespace {

/// A class that has needed this many new spans since the last fork is likely to fill the next.
constexpr uint8_t kSpansBeforePopulating = 16;

/// A process that has never had a second thread, as most that fork, spares the atomic operations.
class [[nodiscard]] LockedIfThreaded {
 public:
  explicit LockedIfThreaded(os::Mutex& mutex) {
    if (__libc_single_threaded == 0) locked_.emplace(mutex);
  }

 private:
  std::optional<os::Locked> locked_;
};

void set_tag(const Span& span, Tag tag) {
  if (page_map.find_tag(span.start) == tag) return;
  for (uintptr_t page = span.start; page < span.end(); page += page_map.page_size()) {
    page_map.tag(page).store(tag, std::memory_order_relaxed);
  }
}

void* slot_at(const Span& span, SlotIndex slot) {
  return reinterpret_cast<void*>(span.address_of(slot));
}

// These two fill `slots` from the back, with the lowest address last, and count what they took.

/// Holes are scattered, so an open span is searched by words and not by runs.
size_t take_from_open(const Span& span, std::span<void*> slots) {
  const size_t taken = std::min<size_t>(slots.size(), span.slot_count - span.used);
  const size_t slot_size = span.slot_size;
  uintptr_t first = span.start;
  auto next = slots.end();
  const auto last = next - taken;
  for (uint64_t* word = span.bits; next != last; ++word, first += kWordBits * slot_size) {
    uint64_t holes = ~*word;
    if (*word == 0 && next - last >= ptrdiff_t{kWordBits}) {
      next -= kWordBits;
      uintptr_t address = first + kWordBits * slot_size;
#pragma GCC unroll 8
      for (size_t index = 0; index < kWordBits; ++index) {
        next[index] = reinterpret_cast<void*>(address -= slot_size);
      }
      holes = 0;
    }
    for (; holes != 0 && next != last; holes &= holes - 1) {
      *--next = reinterpret_cast<void*>(first + std::countr_zero(holes) * slot_size);
    }
    *word = ~holes;
  }
  return taken;
}

size_t take_from_sealed(const Span& span, std::span<void*> slots) {
  auto next = slots.end();
  for (SlotRange run; next != slots.begin();) {
    run = span.next_free_run(run.end, next - slots.begin());
    if (run.empty()) break;
    span.allocated().set(run);
    for (SlotIndex slot = run.begin; slot < run.end; ++slot) *--next = slot_at(span, slot);
  }
  return slots.end() - next;
}

/// Frees the leading slots that lie in the span and are allocated, and counts them. Neighbours are
/// often freed together, so each word of the bitmap is worked on in a register.
size_t clear_leading(Span& span, std::span<void*> slots) {
  const uintptr_t start = span.start;
  const size_t extent = span.extent;
  const size_t slot_size = span.slot_size;
  const uint64_t reciprocal = span.reciprocal;
  uint64_t* const bits = span.bits;
  size_t index = span.slot_of(address_of(slots[0])) / kWordBits;
  uint64_t word = bits[index];
  size_t count = 0;
  for (void* block : slots) {
    const size_t offset = address_of(block) - start;
    const SlotIndex slot = offset * reciprocal >> Span::kReciprocalShift;
    if (offset >= extent || slot * slot_size != offset) break;
    if (slot / kWordBits != index) {
      bits[index] = word;
      index = slot / kWordBits;
      word = bits[index];
    }
    if ((word >> slot % kWordBits & 1) == 0) break;
    word ^= bit_of(slot);
    ++count;
  }
  bits[index] = word;
  span.used -= count;
  return count;
}

/// Says why a block cannot be freed. No lock is held: the program's handler of SIGABRT may
/// allocate.
[[noreturn]] void refuse(const void* block) {
  span_of(block) != nullptr ? misuse::freed_twice(block) : misuse::not_allocated(block);
  __builtin_unreachable();
}

ArenaSpan* span_of_slot(const void* block) {
  Span* span = page_map.find(address_of(block));
  return span != nullptr && span->bin != nullptr ? static_cast<ArenaSpan*>(span) : nullptr;
}

}  // namespace

ArenaSpan* span_of(const void* block) {
  Span* span = page_map.find(address_of(block));
  if (span != nullptr && slot_at(*span, span->slot_of(address_of(block))) != block) {
    misuse::inside_block(block);
  }
  return static_cast<ArenaSpan*>(span);
}

Arena::Arena() : pages_(page_map, {.descriptor_bytes = sizeof(ArenaSpan)}) {}

size_t Arena::take_slots(SizeClass size_class, std::span<void*> slots) {
  const LockedIfThreaded locked(mutex_);
  Bin& bin = bins_[size_class];
  size_t count = 0;
  // The heap grows only for the slot that is needed now, never to round a batch off.
  for (Span* span = span_to_fill(size_class); span != nullptr; span = bin.take_fullest()) {
    const std::span<void*> rest = slots.first(slots.size() - count);
    const bool sealed = span->sealed();
    const size_t taken = sealed ? take_from_sealed(*span, rest) : take_from_open(*span, rest);
    if (!sealed) set_tag(*span, size_class);
    span->used += taken;
    bin.file(*span);
    count += taken;
    if (count == slots.size()) break;
  }
  return count;
}

Span* Arena::span_to_fill(SizeClass size_class) {
  Bin& bin = bins_[size_class];
  if (Span* span = bin.take_fullest()) return span;
  if (slot_bytes_ >= most_slot_bytes_) {
    if (Span* span = sealing_.instead_of_growing(bin, pages_.used_bytes())) return span;
  }
  auto* span = static_cast<ArenaSpan*>(pages_.allocate_slots(size_class));
  if (span == nullptr) {
    // Copying a shared page is better than failing.
    Span* sealed = bin.next_sealed();
    if (sealed != nullptr) unseal(*sealed);
    return sealed;
  }
  span->arena = this;
  span->bin = &bin;
  slot_bytes_ += span->bytes;
  most_slot_bytes_ = std::max(most_slot_bytes_, slot_bytes_);
  retention_.review(pages_);
  if (span->zeroed && span->slot_size <= os::page_size()) populate_if_growing(*span, size_class);
  return span;
}

/// One call costs much less than a fault for each OS page.
void Arena::populate_if_growing(const Span& span, SizeClass size_class) {
  uint8_t& count = fresh_spans_[size_class];
  count < kSpansBeforePopulating ? void(++count) : os::populate(slot_at(span, 0), span.bytes);
}

void Arena::release_slots(std::span<void*> slots) {
  while (!slots.empty()) {
    const ArenaSpan* span = span_of_slot(slots[0]);
    const size_t left = span != nullptr ? span->arena->release_own(slots) : slots.size();
    if (left == slots.size()) refuse(slots[0]);
    slots = slots.first(left);
  }
}

/// Moves what is not an allocated slot of this arena to the front, and counts that.
size_t Arena::release_own(std::span<void*> slots) {
  const LockedIfThreaded locked(mutex_);
  size_t left = 0;
  for (auto next = slots.begin(); next != slots.end();) {
    ArenaSpan* span = span_of_slot(*next);
    const bool own = span != nullptr && span->arena == this;
    if (const size_t cleared = own ? clear_leading(*span, {next, slots.end()}) : 0) {
      next += cleared;
      settle(*span);
    } else {
      slots[left++] = *next++;
    }
  }
  return left;
}

void Arena::settle(Span& span) {
  if (span.used != 0) return span.bin->file(span);
  span.bin->remove(span);
  set_tag(span, kNoSlots);
  slot_bytes_ -= span.bytes;
  pages_.release(span);
  retention_.review(pages_);
}

void* Arena::take_large(const LargeRequest& request) {
  const size_t bytes = align_up(request.bytes, pages_.page_size());
  ArenaSpan* span = nullptr;
  {
    const LockedIfThreaded locked(mutex_);
    if (!request.zeroed) pages_.gather_dirty(bytes);
    span = static_cast<ArenaSpan*>(pages_.allocate_large(bytes, request.alignment));
    if (span == nullptr) return nullptr;
    span->arena = this;
    span->allocated().set(0);
    span->used = 1;
    retention_.review(pages_);
  }
  void* block = slot_at(*span, 0);
  return request.zeroed && !span->zeroed ? std::memset(block, 0, request.bytes) : block;
}

bool Arena::resize_large(Span& span, size_t bytes) {
  const LockedIfThreaded locked(mutex_);
  if (!pages_.resize_large(span, bytes)) return false;
  retention_.review(pages_);
  return true;
}

void Arena::release_large(Span& span) {
  const LockedIfThreaded locked(mutex_);
  pages_.release(span);
  retention_.review(pages_);
}

void Arena::tend() {
  if (!mutex_.try_lock()) return;
  retention_.review(pages_);
  mutex_.unlock();
}

bool Arena::trim() {
  const LockedIfThreaded locked(mutex_);
  bool any = pages_.dirty_bytes() != 0;
  retention_.release_all(pages_);
  pages_.for_each_span([&](const Span& span) {
    if (span.used == span.slot_count) return;
    span.purge_holes();
    any = true;
  });
  return any;
}

void Arena::before_fork() {
  mutex_.lock();
  // A free page that both sides inherit is of use to neither: writing to it makes another.
  retention_.release_all(pages_);
  most_slot_bytes_ = slot_bytes_;
  fresh_spans_ = {};
  pages_.for_each_span([](Span& span) {
    if (span.bin == nullptr || span.open() == 0) return;
    seal(span);
    set_tag(span, kSealed);
  });
}

void Arena::after_fork(bool in_child) {
  in_child ? sealing_.after_fork_in_child() : sealing_.after_fork_in_parent();
  mutex_.unlock();
}

void Arena::add_usage(Usage& usage) {
  const LockedIfThreaded locked(mutex_);
  pages_.for_each_span([&](const Span& span) {
    const size_t allocated = span.used * span.slot_size;
    usage.allocated += allocated;
    (span.sealed() ? usage.sealed_holes : usage.holes) += span.extent - allocated;
  });
  usage.retained += pages_.dirty_bytes();
  usage.mapped += pages_.segments().total_bytes();
}

void Arena::verify() {
  const LockedIfThreaded locked(mutex_);
  pages_.verify();
  for (const Bin& bin : bins_) bin.verify();
  size_t slot_bytes = 0;
  pages_.for_each_span([&](const Span& span) {
    COWHERD_CHECK(span.used != 0 && static_cast<const ArenaSpan&>(span).arena == this);
    COWHERD_CHECK((span.link != nullptr) == (span.used < span.slot_count));
    const Tag tag = page_map.find_tag(span.end() - 1);
    if (span.bin == nullptr) return COWHERD_CHECK(tag == kNoSlots);
    COWHERD_CHECK(tag == kSealed || (!span.sealed() && tag == size_class_of(span.slot_size)));
    slot_bytes += span.bytes;
  });
  COWHERD_CHECK(slot_bytes == slot_bytes_);
}

}  // namespace cowherd::dropin
