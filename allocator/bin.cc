#include "allocator/bin.h"

#include "allocator/os/fatal.h"

namespace cowherd {

size_t Bin::list_for(const Span& span) {
  if (!span.sealed()) return span.used * uint32_t{kBuckets} / span.slot_count;
  return span.open() == 0 || span.next_free_run(0, 1).empty() ? kSealed : kReopened;
}

void Bin::file(Span& span) {
  if (span.used == span.slot_count) return remove(span);
  const size_t list = list_for(span);
  if (span.link != nullptr && span.list == list) return;
  remove(span);
  span.list = list;
  lists_[list].push(span);
}

void Bin::remove(Span& span) {
  if (span.link == nullptr) return;
  if (sealed_cursor_ == &span) sealed_cursor_ = span.next;
  SpanList::remove(span);
}

Span* Bin::take_from(size_t list) {
  Span* span = lists_[list].first();
  if (span != nullptr) SpanList::remove(*span);
  return span;
}

Span* Bin::take_fullest(size_t buckets) {
  while (buckets-- > 0) {
    if (Span* span = take_from(buckets)) return span;
  }
  return take_from(kReopened);
}

Span* Bin::next_sealed() {
  Span* span = sealed_cursor_ != nullptr ? sealed_cursor_ : lists_[kSealed].first();
  if (span != nullptr) sealed_cursor_ = span->next;
  return span;
}

void Bin::verify() const {
  for (size_t list = 0; list < lists_.size(); ++list) {
    for (const Span* span = lists_[list].first(); span != nullptr; span = span->next) {
      COWHERD_CHECK(span->bin == this && *span->link == span && span->used < span->slot_count);
      COWHERD_CHECK(span->list == list && list_for(*span) == list);
    }
  }
}

}  // namespace cowherd
