#include "collector/policy.h"

namespace cowherd::gc {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
/// Fewer old objects than this are not worth a major collection on their own account.
constexpr size_t kLeastOldLimit = size_t{1} << 20;
constexpr size_t kLeastHolesToCompact = kMiB;
constexpr size_t kCapacitiesPerPeriod = 4;
constexpr size_t kBytesPerOverhead = 16;
constexpr size_t kMallocBytesPerPace = 128 * kKiB;
constexpr double kNearlyAll = 0.875;
/// Marking goes on even when nothing survives, at this many references per byte allocated.
constexpr double kSlowestMarking = 1.0 / 16;

}  // namespace

Policy::Policy(const Settings& settings, const Space& space)
    : settings_(settings),
      space_(space),
      least_nursery_(settings.nursery_size),
      capacity_(settings.initial_size),
      old_limit_(kLeastOldLimit),
      malloc_pace_at_(settings.malloc_limit) {}

// A pause stays as short only as far as markers can share it.
void Policy::set_threads(size_t threads) {
  least_nursery_ = settings_.nursery_size * std::clamp<size_t>(threads, 1, settings_.markers);
}

// With a fixed size, a program with ten times the roots would spend a hundred times as long on
// them.
size_t Policy::nursery() const { return std::max(least_nursery_, kBytesPerOverhead * overhead_); }

// A reference per surviving byte ends marking before the heap has grown by more than an eighth.
void Policy::charge(size_t allocated_bytes) {
  allocated_ += allocated_bytes;
  allocated_in_period_ += allocated_bytes;
  if (allocated_in_period_ > kCapacitiesPerPeriod * capacity_) {
    peak_pages_ = {0, peak_pages_[0]};
    allocated_in_period_ = 0;
  }
  peak_pages_[0] = std::max(peak_pages_[0], space_.pages().used_bytes());
  marking_debt_ += static_cast<size_t>(static_cast<double>(allocated_bytes) * survival_);
}

void Policy::pay_marking_debt(size_t work) {
  marking_debt_ -= std::min(work, marking_debt_);
  marked_since_collection_ = true;
}

void Policy::account_malloc(ptrdiff_t bytes) {
  malloc_total_.fetch_add(bytes, kRelaxed);
  if (bytes > 0) malloc_increase_.fetch_add(bytes, kRelaxed);
}

// Small objects that own much would otherwise pile up for as long as a large heap takes to mark.
size_t Policy::charge_malloc() {
  if (settled_) return 0;
  const size_t before = std::exchange(malloc_charged_, malloc_increase());
  malloc_pace_at_.store(std::min(malloc_charged_ + kMallocBytesPerPace, malloc_limit()), kRelaxed);
  marking_debt_ += (malloc_charged_ - before) / 2;
  return malloc_charged_ - before;
}

bool Policy::collection_due() const {
  if (malloc_increase() > malloc_limit()) return true;
  if (settings_.generational == COW_ON) return allocated_ >= nursery();
  return !space_.sweeping() && space_.kept_bytes() + allocated_ >= capacity_;
}

size_t Policy::bytes_worth_keeping() const {
  const size_t headroom = capacity_ - std::min(capacity_, space_.census().used_bytes);
  const size_t young =
      settings_.generational == COW_ON ? std::max(nursery(), 2 * last_allocated_) : 0;
  // Free runs are seldom the lengths that large objects need, so a quarter more is kept.
  const size_t peak = std::max(peak_pages_[0], peak_pages_[1]);
  const size_t below_peak = peak + peak / 4 - std::min(peak, space_.pages().used_bytes());
  return std::max(headroom + young, below_peak);
}

size_t Policy::grown(size_t bytes, size_t least_step) const {
  return std::max(static_cast<size_t>(static_cast<double>(bytes) * settings_.growth_factor),
                  bytes + least_step);
}

void Policy::collected(bool settled) {
  const Census& census = space_.census();
  const double growth =
      static_cast<double>(census.used_bytes) - static_cast<double>(used_after_collection_);
  survival_ = std::clamp(growth / static_cast<double>(allocated_ + 1), kSlowestMarking, 1.0);
  const bool futile = allocated_ >= nursery() && survival_ > kNearlyAll;
  futile_collections_ = futile ? futile_collections_ + 1 : 0;
  used_after_collection_ = census.used_bytes;
  last_allocated_ = std::exchange(allocated_, 0);
  marking_debt_ = 0;
  marked_since_collection_ = false;

  // Finalizers have yet to give back what died just now, so the latest increase is left out.
  const ptrdiff_t malloc_kept =
      malloc_total_.load(kRelaxed) - malloc_increase_.exchange(0, kRelaxed);
  const size_t owned = std::max<ptrdiff_t>(0, malloc_kept);
  settled_ = settled;
  malloc_charged_ = 0;
  malloc_pace_at_.store(std::min(settled ? SIZE_MAX : kMallocBytesPerPace, malloc_limit()),
                        kRelaxed);
  if (!settled) malloc_total_after_major_ = owned;
  major_due_ = settled && (census.used_bytes > capacity_ || census.old_slots > old_limit_ ||
                           owned > grown(malloc_total_after_major_, malloc_limit()));
  malloc_total_after_major_ = std::min(malloc_total_after_major_, owned);
}

void Policy::resize(size_t live_bytes, bool compacted) {
  const Census& census = space_.census();
  capacity_ = std::max(grown(live_bytes, settings_.growth_step), settings_.initial_size);
  old_limit_ = std::max(kLeastOldLimit, static_cast<size_t>(static_cast<double>(census.used_slots) *
                                                            settings_.old_limit_factor));
  if (static_cast<double>(live_bytes) < kNearlyAll * static_cast<double>(used_after_collection_)) {
    futile_collections_ = 0;
  }
  used_after_collection_ = live_bytes;

  // Holes that the last compaction left, being pinned or shared, do not call for another.
  const size_t pages = space_.pages().used_bytes();
  const size_t holes = pages - census.used_bytes;
  holes_after_compaction_ = compacted ? holes : std::min(holes, holes_after_compaction_);
  const size_t gain = holes - holes_after_compaction_;
  compaction_due_ =
      settings_.compact_threshold != 0 && gain >= kLeastHolesToCompact &&
      static_cast<double>(gain) > settings_.compact_threshold * static_cast<double>(pages);
}

}  // namespace cowherd::gc
