#include "collector/collector.h"

#include "collector/compactor.h"
#include "collector/verifier.h"

namespace cowherd::gc {
namespace {

constexpr uint64_t kLongestStepNs = 500'000;
constexpr size_t kWorkBetweenClockReadings = 2048;
/// What a minor collection marks of the old objects in the hope of ending the major one.
constexpr size_t kFinalWork = 4096;

}  // namespace

Collector::Collector(const Settings& settings, Space& space, RootSource roots)
    : settings_(settings),
      space_(space),
      roots_(roots),
      journal_(space, settings.profile == COW_ON),
      policy_(settings, space),
      remembered_(space),
      marker_(space),
      old_marker_(space),
      team_(space, settings.markers) {
  old_marker_.set_mode({.scope = Scope::kOld});
}

void Collector::collect_minor(bool promoting_all) {
  if (settings_.verify == COW_ON) verify();
  journal_.began(COW_MINOR);
  marker_.set_mode({.scope = Scope::kYoung, .promotes_all = promoting_all});
  marker_.pass_old_to(marking_ ? &old_marker_ : nullptr);
  marker_.take_visits();
  roots_(marker_);
  const size_t roots = marker_.take_visits();
  policy_.set_overhead(roots + remembered_.scan(marker_));
  team_.drain(marker_);
  marker_.finish();
  journal_.marking_ended(COW_MINOR);

  const bool major_ends = marking_ && old_marker_.drain(kFinalWork);
  if (major_ends) {
    old_marker_.finish();
    marking_ = false;
    journal_.marking_ended(COW_MAJOR);
  }
  conclude({.old_by_marks = major_ends}, {.to_old = promoting_all, .marking = marking_});
  journal_.sweeping_ended(COW_MINOR);
  if (major_ends && settings_.lazy_sweep == COW_OFF) finish_sweeping();
}

void Collector::start_major(bool promoting_all) {
  finish_sweeping();
  if (!marking_) journal_.began(COW_MAJOR | COW_INCREMENTAL);
  marking_ = true;
  collect_minor(promoting_all);
}

void Collector::collect_major(bool compacting, bool promoting_all) {
  compacting |= settings_.move_all == COW_ON;
  finish_sweeping();
  if (marking_) abandon_marking();
  if (settings_.verify == COW_ON) verify();
  journal_.began(compacting ? COW_COMPACT : COW_MAJOR);
  remembered_.forget_unread_arrays();
  marker_.set_mode({.scope = Scope::kAll, .pins = compacting});
  marker_.pass_old_to(nullptr);
  roots_(marker_);
  team_.drain(marker_);
  marker_.finish();
  if (roots_.marked != nullptr) roots_.marked(roots_.self, marker_);
  journal_.marking_ended(COW_MAJOR);

  conclude({.young_by_marks = true, .old_by_marks = true}, {.to_old = promoting_all});
  if (compacting) {
    space_.sweep_some(SIZE_MAX);
    journal_.compacted(compact(space_, roots_, settings_.move_all == COW_ON));
    if (promoting_all) space_.sweep_active({}, {.to_old = true});  // Drops the targets' ages.
    space_.purge_marks();
    policy_.resize(space_.census().used_bytes, true);
  }
  if (promoting_all) remembered_.refine();
  journal_.swept_some(COW_MAJOR);
  if (compacting || settings_.lazy_sweep == COW_OFF) finish_sweeping();
}

void Collector::conclude(Verdict verdict, Aging aging) {
  marker_.clear_weak(verdict);
  if (verdict.old_by_marks) old_marker_.clear_weak(verdict);
  if (settings_.verify == COW_ON) {
    verify_verdict(space_, verdict);
    space_.shorten_quarantine(1);
  }
  space_.sweep_active(verdict, aging);
  if (verdict.old_by_marks) {
    winding_up_ = true;
    marker_.reset();
    old_marker_.reset();
  }
  policy_.collected(!marking_ && !winding_up_);
}

void Collector::abandon_marking() {
  marking_ = false;
  old_marker_.reset();
  space_.for_each_block([](Block& block) {
    for (size_t word = 0; word < block.word_count(); ++word) {
      store_if_changed(block.marks().word(word), uint64_t{0});
    }
  });
}

bool Collector::mark_some(size_t work) {
  policy_.pay_marking_debt(work);
  const uint64_t deadline = now_ns() + kLongestStepNs * (1 + (work - 1) / kStepWork);
  bool drained = false;
  for (size_t done = 0; !drained && done < work && (done == 0 || now_ns() < deadline);) {
    const size_t part = std::min(work - done, kWorkBetweenClockReadings);
    drained = old_marker_.drain(part);
    done += part;
  }
  if (drained) policy_.pay_marking_debt(SIZE_MAX);
  journal_.marked_some(COW_MAJOR);
  return drained;
}

void Collector::add_huge_array(const Block& block) {
  remembered_.add_huge_array(block);
  // All of it is remembered, so marking will hear of what it holds. Left to be marked, a new one
  // before each minor collection would keep marking from ever ending.
  if (marking_) block.marks().set(SlotIndex{0});
}

void Collector::read_huge_arrays(size_t bytes) {
  remembered_.read_arrays(bytes, marking_ ? &old_marker_ : nullptr);
  journal_.marked_some(COW_MINOR);
}

void Collector::sweep_some(size_t slots) {
  if (!winding_up_) return;
  journal_.resume_clock();
  space_.sweep_some(slots);
  if (space_.sweeping()) return journal_.swept_some(COW_MAJOR);
  winding_up_ = false;
  policy_.resize(space_.kept_bytes(), false);
  journal_.sweeping_ended(COW_MAJOR);
}

void Collector::verify() {
  finish_sweeping();
  space_.verify();
  verify_references(space_, roots_);
}

// What is written now is shared by both sides. Written later, it would be copied by each.
void Collector::before_fork() {
  finish_sweeping();
  if (!marking_) space_.purge_marks();
  space_.seal_all();
  space_.trim(0);
  team_.before_fork();
}

void Collector::after_fork(bool in_child) {
  team_.after_fork(in_child);
  space_.after_fork(in_child);
}

}  // namespace cowherd::gc
