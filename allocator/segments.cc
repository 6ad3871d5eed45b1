#include "allocator/segments.h"

#include <cstdlib>

namespace cowherd {

Segments::~Segments() {
  while (first_ != nullptr) remove(*first_);
}

Segment* Segments::add(size_t bytes, size_t alignment) {
  auto* segment = static_cast<Segment*>(records_.allocate(sizeof(Segment)));
  if (segment == nullptr) return nullptr;
  void* start = nullptr;
  if (source_ == PageSource::kMalloc) {
    if (posix_memalign(&start, alignment, bytes) != 0) start = nullptr;
  } else {
    start = os::map_aligned(bytes, alignment);
    // khugepaged would refill purged pages, and un-share a forked child's, to make huge ones.
    if (start != nullptr) os::prefer_huge_pages(start, bytes, false);
  }
  if (start == nullptr) {
    records_.release(segment, sizeof(Segment));
    return nullptr;
  }
  *segment = {.next = first_, .link = &first_, .start = address_of(start), .bytes = bytes};
  if (first_ != nullptr) first_->link = &segment->next;
  first_ = segment;
  total_bytes_ += bytes;
  return segment;
}

void Segments::remove(Segment& segment) {
  void* start = reinterpret_cast<void*>(segment.start);
  if (source_ == PageSource::kMalloc) {
    os::purge(start, segment.bytes);
    std::free(start);
  } else {
    os::unmap(start, segment.bytes);
  }
  *segment.link = segment.next;
  if (segment.next != nullptr) segment.next->link = segment.link;
  total_bytes_ -= segment.bytes;
  records_.release(&segment, sizeof(Segment));
}

}  // namespace cowherd
