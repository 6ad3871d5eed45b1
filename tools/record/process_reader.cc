#include "tools/record/process_reader.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>

#include <array>

#include "allocator/os/memory.h"
#include "tools/kernel/processes.h"

namespace cowherd::recording {
namespace {

using analyse::kChunkPages;
using analyse::kPageBytes;
using analyse::Range;

/// Reading pagemap takes half a millisecond for each GiB, even of nothing.
constexpr uint64_t kLargeReservation = 2 * kGiB;

// PAGEMAP_SCAN is newer than the kernel headers of the systems that we build on.
struct FoundRange {
  uint64_t start, end, categories;
};
struct RangeQuery {
  uint64_t size, flags, start, end, walk_end, results, capacity, max_pages;
  uint64_t inverted, required, any_of, reported;
};
constexpr unsigned long kPagemapScan = _IOWR('f', 16, RangeQuery);
constexpr uint64_t kIsPresent = 1 << 3;
constexpr uint64_t kIsSwapped = 1 << 4;
constexpr uint64_t kIsHuge = 1 << 6;

/// The parts of `range` with pages of any of `categories`, joined across small gaps.
std::optional<std::vector<Range>> find_ranges(int pagemap, Range range, uint64_t categories,
                                              uint64_t smallest_gap) {
  std::vector<Range> ranges;
  std::array<FoundRange, 256> found{};
  while (range.bytes() != 0) {
    RangeQuery query{.size = sizeof query,
                     .start = range.start,
                     .end = range.end,
                     .results = address_of(found.data()),
                     .capacity = found.size(),
                     .any_of = categories};
    const int count = ioctl(pagemap, kPagemapScan, &query);
    if (count < 0 || query.walk_end <= range.start) return std::nullopt;
    for (const FoundRange& part : std::span(found).first(count)) {
      if (ranges.empty() || part.start >= ranges.back().end + smallest_gap) {
        ranges.push_back({part.start, part.end});
      }
      ranges.back().end = std::max(ranges.back().end, part.end);
    }
    range.start = query.walk_end;
  }
  return ranges;
}

os::Descriptor open_file(pid_t process, const char* name) {
  const std::string path = fmt::format("/proc/{}/{}", process, name);
  return os::Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::string reread(const os::Descriptor& file) {
  std::string text;
  char piece[16384];
  for (ssize_t bytes = 0; (bytes = pread(file.get(), piece, sizeof piece, text.size())) > 0;) {
    text.append(piece, bytes);
  }
  return text;
}

/// Neighbours are joined, to be read in one call.
std::vector<Range> private_ranges(std::span<const kernel::Mapping> mappings) {
  std::vector<Range> ranges;
  for (const kernel::Mapping& mapping : mappings) {
    if (mapping.shared || mapping.name.starts_with("[v")) continue;
    if (ranges.empty() || ranges.back().end != mapping.start) ranges.push_back({mapping.start});
    ranges.back().end = mapping.end;
  }
  return ranges;
}

}  // namespace

ProcessReader::ProcessReader(pid_t process)
    : pagemap_(os::Pagemap::of(process)),
      memory_(open_file(process, "mem")),
      maps_(open_file(process, "maps")),
      rollup_(open_file(process, "smaps_rollup")),
      stat_(open_file(process, "stat")),
      status_(open_file(process, "status")) {}

bool ProcessReader::runs_same_program() const {
  os::PagemapEntry entry{};
  if (can_read_pages()) return pagemap_.read(0, {&entry, 1});
  return counters().value_or(Counters{}).has_memory;
}

std::optional<ProcessReader::Counters> ProcessReader::counters() const {
  const std::optional<kernel::ProcessStatus> status = kernel::parse_status(reread(stat_));
  if (!status) return std::nullopt;
  return Counters{status->virtual_bytes != 0, status->minor_faults,
                  status->resident_pages * kPageBytes};
}

uint64_t ProcessReader::peak_resident_bytes() const {
  constexpr std::string_view kField = "\nVmHWM:";
  const std::string text = reread(status_);
  const size_t at = text.find(kField);
  return at == std::string::npos ? 0 : std::strtoull(&text[at + kField.size()], nullptr, 10) * kKiB;
}

std::vector<kernel::Mapping> ProcessReader::mappings() const {
  return kernel::parse_smaps(reread(maps_));
}

std::optional<kernel::MemoryUse> ProcessReader::memory_use() const {
  const std::vector<kernel::Mapping> rollup = kernel::parse_smaps(reread(rollup_));
  return rollup.empty() ? std::nullopt : std::optional(rollup[0].use);
}

bool ProcessReader::read_pages(Range range, analyse::Scan& scan) const {
  std::array<os::PagemapEntry, 8 * kChunkPages> entries;
  for (uint64_t page = range.first_page(); page < range.end_page();) {
    const uint64_t count = std::min(range.end_page() - page, entries.size() - page % kChunkPages);
    if (!pagemap_.read(page * kPageBytes, std::span(entries).first(count))) return false;
    for (uint64_t done = 0; done < count;) {
      const analyse::ChunkNumber chunk = page / kChunkPages;
      analyse::ChunkBits present;
      analyse::ChunkBits exclusive;
      for (; done < count && page / kChunkPages == chunk; ++done, ++page) {
        const os::PagemapEntry entry = entries[done];
        if (entry.file_or_shared() || !(entry.present() || entry.swapped())) continue;
        present[page % kChunkPages] = true;
        exclusive[page % kChunkPages] = entry.private_anonymous();
      }
      if (present.any()) scan.present.chunks[chunk] |= present;
      if (exclusive.any()) scan.exclusive.chunks[chunk] |= exclusive;
    }
  }
  return true;
}

std::optional<analyse::Scan> ProcessReader::scan(bool may_have_huge_pages) const {
  analyse::Scan scan{.mappings = mappings()};
  const int pagemap = pagemap_.descriptor();
  for (const Range whole : private_ranges(scan.mappings)) {
    std::vector<Range> parts{whole};
    if (whole.bytes() >= kLargeReservation) {
      const uint64_t resident = counters().value_or(Counters{}).resident_bytes;
      if (whole.bytes() > 4 * resident) {
        parts = find_ranges(pagemap, whole, kIsPresent | kIsSwapped, 16 * kMiB).value_or(parts);
      }
    }
    for (const Range part : parts) {
      if (!read_pages(part, scan)) return std::nullopt;
      if (!may_have_huge_pages || part.bytes() < 2 * kMiB) continue;
      for (const Range huge :
           find_ranges(pagemap, part, kIsHuge, 1).value_or(std::vector<Range>())) {
        scan.huge.insert(huge);
      }
    }
  }
  // An exit or exec meanwhile may have cut the list of mappings short.
  if (scan.mappings.empty() || !runs_same_program()) return std::nullopt;
  return scan;
}

bool ProcessReader::read_page(analyse::PageNumber page, std::span<std::byte> bytes) const {
  return pread(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(page * kPageBytes)) ==
         static_cast<ssize_t>(bytes.size());
}

bool ProcessReader::kernel_finds_ranges() {
  const os::Pagemap own = os::Pagemap::of_this_process();
  return find_ranges(own.descriptor(), analyse::range_of_page(1), kIsPresent, 1).has_value();
}

}  // namespace cowherd::recording
