#include "tools/analyse/page_set.h"

namespace cowherd::analyse {

ChunkBits pages_in(ChunkNumber chunk, Range range) {
  const Range inside = range & range_of_chunk(chunk);
  if (inside.bytes() == 0) return {};
  const uint64_t count = inside.end_page() - inside.first_page();
  return ~ChunkBits() >> (kChunkPages - count) << inside.first_page() % kChunkPages;
}

const ChunkBits& PageSet::chunk(ChunkNumber number) const {
  static const ChunkBits kNone;
  const auto found = chunks.find(number);
  return found != chunks.end() ? found->second : kNone;
}

uint64_t PageSet::bytes() const {
  uint64_t pages = 0;
  for (const auto& [number, bits] : chunks) pages += bits.count();
  return pages * kPageBytes;
}

uint64_t PageSet::bytes_in(Range range) const {
  uint64_t total = 0;
  for (const auto& [number, bits] : chunks_in(chunks, range)) {
    const Range inside = range & range_of_chunk(number);
    for (PageNumber page = inside.first_page(); page < inside.end_page(); ++page) {
      if (bits[page % kChunkPages]) total += (inside & range_of_page(page)).bytes();
    }
  }
  return total;
}

void PageSet::insert(Range range) {
  for (ChunkNumber number = range.first_page() / kChunkPages;
       range_of_chunk(number).start < range.end; ++number) {
    chunks[number] |= pages_in(number, range);
  }
}

void PageSet::erase(Range range) {
  for (auto& [number, bits] : chunks_in(chunks, range)) bits &= ~pages_in(number, range);
}

}  // namespace cowherd::analyse
