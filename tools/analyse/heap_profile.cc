#include "tools/analyse/heap_profile.h"

#include <bit>

namespace cowherd::analyse {

HeapTally& HeapTally::operator+=(const HeapTally& other) {
  allocations += other.allocations;
  allocated_bytes += other.allocated_bytes;
  peak_bytes += other.peak_bytes;
  live_bytes += other.live_bytes;
  return *this;
}

HeapUse HeapTally::use() const {
  return {allocations.estimate(), allocated_bytes.estimate(), peak_bytes.estimate(),
          live_bytes.estimate()};
}

inline HeapTally& HeapProfile::tally_to_change(SiteKey site) {
  auto found = sites_.find(site);  // Much faster than operator[] when it is there.
  Entry& entry = found != sites_.end() ? found.value() : sites_[site];
  if (std::exchange(entry.peaks_seen, peaks_) != peaks_) {
    entry.tally.peak_bytes = entry.tally.live_bytes;
  }
  return entry.tally;
}

void HeapProfile::allocate(SiteKey site, uint64_t size, double chance) {
  const Tally count = Tally::of_sample(1, chance);
  const Tally bytes = Tally::of_sample(static_cast<double>(size), chance);
  for (HeapTally* tally : {&tally_to_change(site), &total_}) {
    tally->allocations += count;
    tally->allocated_bytes += bytes;
    tally->live_bytes += bytes;
  }
  if (total_.live_bytes.value > total_.peak_bytes.value) {
    total_.peak_bytes = total_.live_bytes;
    ++peaks_;
  }
}

void HeapProfile::release(SiteKey site, uint64_t size, double chance) {
  const Tally bytes = Tally::of_sample(static_cast<double>(size), chance);
  tally_to_change(site).live_bytes -= bytes;
  total_.live_bytes -= bytes;
}

void HeapProfile::restore(SiteKey site, Tally bytes) {
  tally_to_change(site).live_bytes += bytes;
  total_.live_bytes += bytes;
}

void HeapProfile::add_to(HeapSites& sites) const {
  for (const auto& [site, entry] : sites_) {
    HeapTally tally = entry.tally;
    if (entry.peaks_seen != peaks_) tally.peak_bytes = tally.live_bytes;
    sites[site] += tally;
  }
}

void SizeHistogram::add(uint64_t size, double chance) {
  Bucket& bucket = buckets_[std::bit_width(std::max<uint64_t>(size, 16) - 1)];
  bucket.allocations += Tally::of_sample(1, chance);
  bucket.bytes += Tally::of_sample(static_cast<double>(size), chance);
}

std::vector<SizeBucket> SizeHistogram::buckets() const {
  std::vector<SizeBucket> list;
  for (size_t power = 0; power < buckets_.size(); ++power) {
    const Bucket& bucket = buckets_[power];
    if (list.empty() && bucket.allocations.value == 0) continue;
    list.push_back({uint64_t{1} << power, bucket.allocations.estimate(), bucket.bytes.estimate()});
  }
  while (!list.empty() && list.back().allocations.value == 0) list.pop_back();
  return list;
}

}  // namespace cowherd::analyse
