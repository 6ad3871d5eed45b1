// When to collect, which way, and how far the heap may grow first.
#pragma once

#include <array>
#include <atomic>

#include "collector/settings.h"
#include "collector/space.h"

namespace cowherd::gc {

/// Guarded by the heap's lock, except for the accounting of malloc.
class Policy {
 public:
  Policy(const Settings& settings, const Space& space);

  void set_threads(size_t threads);
  /// The references that a minor collection has to read however little was allocated.
  void set_overhead(size_t references) { overhead_ = references; }
  void charge(size_t allocated_bytes);
  /// For memory that was freed by hand.
  void refund(size_t bytes) { allocated_ -= std::min(bytes, allocated_); }
  [[nodiscard]] size_t allocated() const { return allocated_; }
  void account_malloc(ptrdiff_t bytes);
  /// Whether accounted memory calls for a collection, or for a share of the major one under way.
  [[nodiscard]] bool malloc_pace_due() const {
    return malloc_increase() > malloc_pace_at_.load(std::memory_order_relaxed);
  }
  /// Has a major collection under way work for what was accounted since the last call. Returns
  /// those bytes.
  size_t charge_malloc();

  [[nodiscard]] bool collection_due() const;
  /// Whether the next collection should be a major one, or start one.
  [[nodiscard]] bool major_due() const { return major_due_; }
  [[nodiscard]] bool compaction_due() const { return compaction_due_; }
  /// A large structure is being built, which there is no use in marking three times over.
  [[nodiscard]] bool all_survives() const { return futile_collections_ >= COW_OLD_AGE; }
  /// The references that incremental marking is behind by.
  [[nodiscard]] size_t marking_debt() const { return marking_debt_; }
  void pay_marking_debt(size_t work);
  [[nodiscard]] bool marked_since_collection() const { return marked_since_collection_; }
  /// The empty pages that will soon be needed again, to judge by the capacity and the recent past.
  [[nodiscard]] size_t bytes_worth_keeping() const;

  /// After each collection's pause. `settled` is false while a major one is under way.
  void collected(bool settled);
  /// After a major collection's sweep.
  void resize(size_t live_bytes, bool compacted);

  [[nodiscard]] size_t capacity() const { return capacity_; }
  [[nodiscard]] size_t old_limit() const { return old_limit_; }
  [[nodiscard]] size_t malloc_limit() const { return settings_.malloc_limit; }
  [[nodiscard]] size_t malloc_increase() const {
    return std::max<ptrdiff_t>(0, malloc_increase_.load(std::memory_order_relaxed));
  }

 private:
  [[nodiscard]] size_t nursery() const;
  [[nodiscard]] size_t grown(size_t bytes, size_t least_step) const;

  const Settings& settings_;
  const Space& space_;
  size_t least_nursery_;
  size_t overhead_ = 0;
  size_t capacity_;
  size_t old_limit_;
  size_t allocated_ = 0;       ///< Since the last collection.
  size_t last_allocated_ = 0;  ///< Between the last two.
  /// The most page bytes in use, in this period of allocation and in the one before.
  std::array<size_t, 2> peak_pages_{};
  size_t allocated_in_period_ = 0;
  size_t used_after_collection_ = 0;
  double survival_ = 1;
  size_t futile_collections_ = 0;  ///< In a row, since the last major one that freed much.
  size_t marking_debt_ = 0;
  bool marked_since_collection_ = false;
  bool settled_ = true;
  bool major_due_ = false;
  bool compaction_due_ = false;
  size_t holes_after_compaction_ = 0;

  std::atomic<ptrdiff_t> malloc_increase_ = 0;  ///< Since the last collection.
  std::atomic<ptrdiff_t> malloc_total_ = 0;
  size_t malloc_total_after_major_ = 0;
  size_t malloc_charged_ = 0;           ///< Of the increase.
  std::atomic<size_t> malloc_pace_at_;  ///< The increase at which a thread next reports.
};

}  // namespace cowherd::gc
