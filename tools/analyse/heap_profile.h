// What one process allocated, by stack.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <vector>

#include "tools/analyse/block_table.h"
#include "tools/analyse/sampling.h"

namespace cowherd::analyse {

struct HeapTally {
  Tally allocations;
  Tally allocated_bytes;
  Tally peak_bytes;
  Tally live_bytes;

  HeapTally& operator+=(const HeapTally& other);
  [[nodiscard]] HeapUse use() const;
};

/// A stack at one level of allocation.
struct SiteKey {
  StackId stack;
  preload::Level level;

  // NOLINTNEXTLINE(modernize-use-nullptr): the check trips over the 0 that the compiler writes.
  auto operator<=>(const SiteKey&) const = default;
};

/// The figures of processes that no longer change.
using HeapSites = std::map<SiteKey, HeapTally>;

class HeapProfile {
 public:
  void allocate(SiteKey site, uint64_t size, double chance);
  void release(SiteKey site, uint64_t size, double chance);
  /// Takes a release back.
  void restore(SiteKey site, Tally bytes);

  [[nodiscard]] const HeapTally& total() const { return total_; }
  void add_to(HeapSites& sites) const;

 private:
  struct Entry {
    HeapTally tally;
    uint64_t peaks_seen = 0;
  };
  struct Hash {
    size_t operator()(SiteKey key) const { return key.stack; }
  };

  /// A site's share of a peak is noted only when the site next changes, so a new peak costs
  /// nothing however many sites there are.
  HeapTally& tally_to_change(SiteKey site);

  tsl::robin_map<SiteKey, Entry, Hash> sites_;
  HeapTally total_;
  uint64_t peaks_ = 0;
};

/// Allocations by powers of two.
class SizeHistogram {
 public:
  void add(uint64_t size, double chance);
  [[nodiscard]] std::vector<SizeBucket> buckets() const;

 private:
  struct Bucket {
    Tally allocations;
    Tally bytes;
  };
  std::array<Bucket, 64> buckets_;
};

}  // namespace cowherd::analyse
