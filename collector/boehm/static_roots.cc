#include "collector/boehm/static_roots.h"

#include <span>

#include "allocator/os/fatal.h"
#include "collector/boehm/interface.h"

namespace cowherd::gc::boehm {
namespace {

void need(bool recorded) {
  if (!recorded) os::fatal("out of memory for the table of roots");
}

/// The writable segments, less what is made read-only after relocation. The program comes first.
template <typename Visit>
int visit_segments(dl_phdr_info* object, size_t /*size*/, void* visit) {
  const std::span headers(object->dlpi_phdr, object->dlpi_phnum);
  for (const auto& segment : headers) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    uintptr_t begin = segment.p_vaddr;
    for (const auto& fixed : headers) {
      if (fixed.p_type == PT_GNU_RELRO && fixed.p_vaddr == begin) begin += fixed.p_memsz;
    }
    (*static_cast<Visit*>(visit))(object->dlpi_addr + begin,
                                  object->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  return GC_no_dls;
}

}  // namespace

void StaticRoots::add(uintptr_t begin, uintptr_t end) {
  if (begin == 0 || begin >= end) return;
  if (AddressTable::Entry* entry = added_.find(begin)) {
    entry->value = std::max(entry->value, end);
  } else {
    need(added_.insert(begin, end));
  }
}

void StaticRoots::remove(uintptr_t begin, uintptr_t end) {
  added_.erase_if([&](uintptr_t first, uintptr_t last) { return first >= begin && last <= end; });
}

void StaticRoots::exclude(uintptr_t begin, uintptr_t end) {
  need(excluded_.push({begin, end}));
  Range* last = &excluded_.back();
  std::rotate(std::ranges::upper_bound(excluded_.begin(), last, begin, {}, &Range::begin), last,
              excluded_.end());
}

template <typename Visit>
void StaticRoots::for_each_range(Visit visit) const {
  auto visit_unless_excluded = [&](uintptr_t begin, uintptr_t end) {
    for (const Range hole : excluded_) {
      if (hole.end <= begin || hole.begin >= end) continue;
      if (begin < hole.begin) visit(begin, hole.begin);
      begin = hole.end;
    }
    if (begin < end) visit(begin, end);
  };
  added_.for_each(visit_unless_excluded);
  dl_iterate_phdr(visit_segments<decltype(visit_unless_excluded)>, &visit_unless_excluded);
}

uintptr_t StaticRoots::end_of(uintptr_t address) const {
  uintptr_t found = 0;
  for_each_range([&](uintptr_t begin, uintptr_t end) {
    if (address >= begin && address < end) found = end;
  });
  return found;
}

size_t StaticRoots::push(Marker& marker) const {
  size_t bytes = 0;
  for_each_range([&](uintptr_t begin, uintptr_t end) {
    begin = align_up(begin, kWordBytes);
    end = align_down(end, kWordBytes);
    if (begin >= end) return;
    bytes += end - begin;
    if (!marker.stack().push({begin + kScanConservative, end - begin})) {
      marker.visit_conservatively(begin, end);
    }
  });
  return bytes;
}

}  // namespace cowherd::gc::boehm
