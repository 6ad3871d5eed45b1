#include "tools/analyse/mapping_table.h"

namespace cowherd::analyse {

void MappingTable::insert(Entry entry) {
  if (entry.range.bytes() == 0) return;
  for (const Entry& near : overlapping({entry.range.start - 1, entry.range.end + 1})) {
    if (near.owner == entry.owner && near.stack == entry.stack) {
      entry.range = {std::min(entry.range.start, near.range.start),
                     std::max(entry.range.end, near.range.end)};
    }
  }
  erase(entry.range);
  by_end_.emplace(entry.range.end, entry);
}

void MappingTable::erase(Range range) {
  for (const Entry& old : overlapping(range)) {
    by_end_.erase(old.range.end);
    for (const Range rest :
         {Range{old.range.start, range.start}, Range{range.end, old.range.end}}) {
      if (rest.bytes() != 0)
        by_end_.emplace(rest.end, Entry{rest, old.owner, old.stack, old.origin});
    }
  }
}

std::vector<MappingTable::Entry> MappingTable::overlapping(Range range) const {
  std::vector<Entry> entries;
  for (auto next = by_end_.upper_bound(range.start);
       next != by_end_.end() && next->second.range.start < range.end; ++next) {
    entries.push_back(next->second);
  }
  return entries;
}

}  // namespace cowherd::analyse
