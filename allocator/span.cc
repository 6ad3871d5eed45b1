#include "allocator/span.h"

#include "allocator/os/fatal.h"

namespace cowherd {

SlotRange Span::next_open_run(SlotIndex from, size_t longest) const {
  const size_t part = part_size();
  SlotRange found;
  for_each_run(open(), 0, [&](SlotRange parts) {
    if (!found.empty()) return;
    const SlotIndex first = std::max(from, (parts.begin * part + slot_size - 1) / slot_size);
    const SlotIndex last = std::min<size_t>(parts.end * part / slot_size, slot_count);
    if (first < last) found = allocated().next_clear_run({first, last}, longest);
  });
  return found;
}

void Span::purge_holes() const {
  const size_t os_page = os::page_size();
  for (SlotRange run; run.end < slot_count;) {
    run = allocated().next_clear_run({run.end, slot_count}, slot_count);
    const uintptr_t first = align_up(address_of(run.begin), os_page);
    const uintptr_t last = run.end == slot_count ? end() : align_down(address_of(run.end), os_page);
    if (first < last) os::purge(reinterpret_cast<void*>(first), last - first);
  }
}

void Span::verify() const {
  COWHERD_CHECK(state == SpanState::kInUse);
  COWHERD_CHECK(slot_count != 0 && extent == slot_count * slot_size && extent <= bytes);
  COWHERD_CHECK(slot_of(start + extent - 1) == slot_count - 1);
  COWHERD_CHECK(used == allocated().count());
  const size_t padded = allocated().word_count() * kWordBits;
  COWHERD_CHECK(allocated().first_set({slot_count, padded}) == padded);
}

}  // namespace cowherd
