// Measures the family, and decides when that is worth its cost.
#pragma once

#include <functional>
#include <span>

#include "tools/analyse/causes.h"
#include "tools/record/observer.h"

namespace cowherd::recording {

/// Eldest first.
using Observers = std::span<Observer* const>;

class Survey {
 public:
  /// `catch_up` reads waiting records, so that a long survey keeps no process waiting for room.
  Survey(Run& run, std::function<void()> catch_up) : run_(run), catch_up_(std::move(catch_up)) {}

  /// Surveys come at intervals that keep their cost a small share of the time.
  void if_due(Observers family);
  /// Memory is about to go. Surveys the family if it may be at a peak, and `leaving` in any case.
  void before_loss(Observers family, Observer& leaving);
  /// The same, for a process that goes on; it does nothing when time is short.
  void if_cheap(Observers family);
  void everyone(Observers family);
  /// False if it could not be read.
  bool one(Observers family, Observer& observer);

  void describe(analyse::StackTable::Exporter& stacks, Capture& capture) const;

  /// A child that was forked before a survey but announced itself after it held a share of the
  /// pages that no reading counted.
  void note_birth(uint64_t forked_ms) { missed_a_child_ |= forked_ms <= surveyed_ms_; }

 private:
  /// Processor time for surveys out of turn. It refills slowly, and may be overdrawn once.
  struct Allowance {
    double most_ms;
    double share_of_time;
    double left_ms = most_ms;
    uint64_t refilled_ms = 0;
  };

  [[nodiscard]] bool may_be_at_peak(Observers family) const;
  void everyone_if_at_peak(Observers family, Allowance& allowance);

  Run& run_;
  std::function<void()> catch_up_;

  analyse::Peak peak_;
  uint64_t peak_pss_bytes_ = 0;
  uint64_t final_pss_bytes_ = 0;
  size_t most_workers_ = 0;

  // The latest survey's totals.
  uint64_t copied_bytes_ = 0;
  uint64_t pss_bytes_ = 0;

  uint64_t surveyed_ms_ = 0;
  uint64_t due_ms_ = 0;
  bool missed_a_child_ = false;
  Allowance for_endings_{.most_ms = 1500, .share_of_time = 0.05};
  Allowance for_shrinking_{.most_ms = 20, .share_of_time = 0.01};
};

}  // namespace cowherd::recording
