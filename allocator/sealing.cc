#include "allocator/sealing.h"

#include <array>

#include "allocator/os/keep_errno.h"

namespace cowherd {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr size_t kCapDivisor = 8;
constexpr int kSpansPerProbe = 4;
// After this many probes in a row that found nothing, only every so many growths bring one.
constexpr unsigned kPatience = 8;

/// The parts that hold an OS page which a write would copy; all of them if that cannot be read.
uint64_t shared_parts(const Span& span, const os::Pagemap& pagemap) {
  const size_t os_page = os::page_size();
  const size_t pages_per_part = span.part_size() / os_page;
  const size_t pages = span.bytes / os_page;
  std::array<os::PagemapEntry, 64> entries;
  uint64_t shared = 0;
  for (size_t first = 0; first < pages; first += entries.size()) {
    const size_t count = std::min(entries.size(), pages - first);
    if (!pagemap.read(span.start + first * os_page, {entries.data(), count})) return kAllParts;
    for (size_t page = 0; page < count; ++page) {
      if (entries[page].costs_a_copy()) shared |= bit_of((first + page) / pages_per_part);
    }
  }
  return shared;
}

size_t hole_bytes(const Span& span) { return (span.slot_count - span.used) * span.slot_size; }

}  // namespace

void seal(Span& span) {
  if (span.open() == 0) return;
  span.open_parts.store(0, kRelaxed);
  if (span.link != nullptr) span.bin->file(span);
}

void unseal(Span& span) {
  span.bin->remove(span);
  span.open_parts.store(kAllParts, kRelaxed);
}

void reopen(Span& span, const os::Pagemap& pagemap) {
  const size_t part = span.part_size();
  uint64_t closed = 0;
  for_each_bit(shared_parts(span, pagemap) & ~span.open(), 0, [&](size_t index) {
    const SlotRange slots = span.slots_overlapping(index * part, part);
    if (span.allocated().first_set(slots) != slots.end) closed |= bit_of(index);
  });
  if (span.open() != ~closed) span.open_parts.store(~closed, kRelaxed);
}

void Sealing::reset(bool capped) {
  capped_.store(capped, kRelaxed);
  vain_probes_.store(0, kRelaxed);
}

Span* Sealing::instead_of_growing(Bin& bin, size_t heap_bytes) {
  if (!bin.has_sealed()) return nullptr;
  // The counters steer a policy, so an update that a race loses does no harm.
  const size_t passed_over = passed_over_.load(kRelaxed);
  const unsigned vain = vain_probes_.load(kRelaxed);
  if (vain < kPatience || vain % kPatience == 0) {
    if (Span* span = probe(bin)) {
      vain_probes_.store(0, kRelaxed);
      if (!span->sealed()) {
        passed_over_.store(passed_over - std::min(passed_over, hole_bytes(*span)), kRelaxed);
      }
      return span;
    }
  }
  vain_probes_.store(vain + 1, kRelaxed);
  Span* span = bin.next_sealed();
  if (capped_.load(kRelaxed) && passed_over > heap_bytes / kCapDivisor) {
    unseal(*span);
    return span;
  }
  passed_over_.store(passed_over + span->bytes, kRelaxed);
  return nullptr;
}

Span* Sealing::probe(Bin& bin) {
  const os::KeepErrno keep;
  // Opened each time: a descriptor that is kept can be closed by the program, or outlive a fork.
  const os::Pagemap pagemap = os::Pagemap::of_this_process();
  for (int probed = 0; probed < kSpansPerProbe && bin.has_sealed(); ++probed) {
    Span& span = *bin.next_sealed();
    reopen(span, pagemap);
    bin.file(span);
  }
  return bin.take_fullest();
}

}  // namespace cowherd
