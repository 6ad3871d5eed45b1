#include "collector/heap.h"

namespace cowherd::gc {
namespace {

/// A thread reports to the heap each time it has allocated this much, and does a share of the work.
constexpr size_t kPaceBytes = 64 * kKiB;
constexpr size_t kSlotsToSweepPerPace = 256 * 1024;
constexpr size_t kBytesToReturnPerPace = 2 * kMiB;
constexpr size_t kArrayBytesToReadPerPace = 512 * kKiB;

}  // namespace

Heap::Heap(const Settings& settings)
    : settings_(settings),
      stats_file_(settings.stats_file),
      space_(settings_),
      collector_(
          settings_, space_,
          {[](void* self, Visitor& visitor) { static_cast<Heap*>(self)->visit_roots(visitor); },
           this}) {}

void Heap::visit_roots(Visitor& visitor) {
  roots_.visit(visitor);
  weak_objects_.visit_roots(visitor);
  for (const Mutator* each = world_.first(); each != nullptr; each = each->next_of_heap) {
    visitor.visit_conservatively(address_of(each->held.begin()), address_of(each->held.end()));
    if (settings_.scan_stacks == COW_ON) each->visit_stack(visitor);
  }
}

void Heap::add_thread(Mutator& mutator) {
  world_.add(mutator);
  collector_.policy().set_threads(world_.size());
}

void Heap::remove_thread(Mutator& mutator) {
  mutator.retire(space_);
  if (mutator.finalizing != nullptr) space_.finalized(*mutator.finalizing);
  if (mutator.clearing != nullptr) space_.give_back(*mutator.clearing);
  collector_.policy().charge(mutator.take_uncharged());
  world_.remove(mutator);
  collector_.policy().set_threads(world_.size());
}

void Heap::forget_thread(Mutator& mutator) {
  disabled_ -= mutator.disables;
  remove_thread(mutator);
}

Mutator* Heap::this_thread() const {
  Mutator* each = attachments_of_this_thread();
  while (each != nullptr && &each->heap != this) each = each->next_of_thread;
  return each;
}

void Heap::retire_runs() {
  for (Mutator* each = world_.first(); each != nullptr; each = each->next_of_heap) {
    each->retire(space_);
  }
}

template <typename Wanted, typename Body>
void Heap::pause_if(Mutator& self, Wanted wanted, Body body) {
  const uint64_t asked_at = now_ns();
  world_.stop_if(self, wanted, [&] {
    collector_.journal().pause_began(asked_at);
    body();
    collector_.journal().pause_ended();
  });
  run_finalizers(self);
}

template <typename Body>
void Heap::pause(Mutator& self, Body body) {
  pause_if(
      self, [&] { return !ending_; },
      [&] {
        retire_runs();
        body();
      });
}

void* Heap::allocate(Mutator& self, cow_type type, size_t bytes) {
  for (Mutator* each = *self.attachments_of_thread; each != nullptr; each = each->next_of_thread) {
    if (each->asked_to_stop() && !each->stopped()) each->heap.world_.park(*each);
  }
  if (settings_.stress != 0 && ++self.allocations % settings_.stress == 0) stress(self);
  const bool large = bytes > largest_slot_size(space_.pages().page_size());
  if (large && bytes > PageHeap::kLargestRequest) return nullptr;
  // A thread may be gone before it has allocated enough to report, so it also does at its start.
  const bool first = self.type_limit == 0;
  if (large || first || self.uncharged() >= kPaceBytes || collector_.policy().malloc_pace_due()) {
    pace(self, large ? bytes : 0);
  }
  void* object = large ? nullptr : self.allocate(type, size_class_of(bytes));
  if (object == nullptr) object = allocate_in_new_block(self, type, bytes, false);
  return object != nullptr ? object : allocate_after_collecting(self, type, bytes);
}

void* Heap::allocate_in_new_block(Mutator& self, cow_type type, size_t bytes,
                                  bool even_nearly_full) {
  const bool large = bytes > largest_slot_size(space_.pages().page_size());
  while (!large) {
    {
      const os::Locked locked(lock());
      if (!space_.types().has(type)) break;
      if (!self.renew(space_, space_.types()[type], size_class_of(bytes), even_nearly_full)) {
        return nullptr;
      }
    }
    // Another thread may have forked just now, and so sealed the block.
    if (void* object = self.allocate(type, size_class_of(bytes))) return object;
  }
  Block* block = nullptr;
  {
    const os::Locked locked(lock());
    if (!space_.types().has(type)) os::fatal("cow_alloc: %u is not a type of this heap", type);
    block = space_.take_large(space_.types()[type], bytes);
    if (block == nullptr) return nullptr;
    self.clearing = block;
  }
  make_ready(*block, {0, 1});  // Zeroing may take long, and other threads need the lock.
  const os::Locked locked(lock());
  self.clearing = nullptr;
  profiling::allocating_large(*block, space_.type_of(*block));
  space_.give_back(*block);
  if (space_.is_huge_array(*block)) collector_.add_huge_array(*block);
  return field_at(block->start);
}

void* Heap::allocate_after_collecting(Mutator& self, cow_type type, size_t bytes) {
  // The second collection frees what only the finalizers after the first have let go of.
  for (const bool last : {false, true}) {
    pause_if(
        self, [&] { return disabled_ == 0; },
        [&] {
          retire_runs();
          collector_.collect_major(last && settings_.compact_threshold != 0);
          collector_.sweep_some(SIZE_MAX);
          space_.shorten_quarantine(UINT_MAX);
          if (last) space_.trim(0);  // What is lacking may be address space for a side table.
        });
    if (void* object = allocate_in_new_block(self, type, bytes, true)) return object;
  }
  return nullptr;
}

void Heap::pace(Mutator& self, size_t coming_bytes) {
  size_t bytes = self.take_uncharged() + coming_bytes;
  size_t shares = 0;
  Policy& policy = collector_.policy();
  bool due = false;
  {
    const os::Locked locked(lock());
    policy.charge(bytes);
    bytes += policy.charge_malloc();
    shares = 1 + bytes / (2 * kPaceBytes);
    collector_.sweep_some(shares * kSlotsToSweepPerPace);
    if (policy.major_due()) space_.touch_some_marks();
    due = pause_due();
    if (!due)
      space_.trim(policy.bytes_worth_keeping() + coming_bytes, shares * kBytesToReturnPerPace);
  }
  if (!due) return run_finalizers(self);
  pause_if(
      self, [&] { return pause_due(); }, [&] { do_what_is_due(bytes); });
  if (coming_bytes != 0) {
    // The pages for a large object may be among those that the collection has just freed.
    const os::Locked locked(lock());
    collector_.sweep_some(shares * kSlotsToSweepPerPace);
  }
}

bool Heap::pause_due() {
  const Policy& policy = collector_.policy();
  return disabled_ == 0 &&
         (policy.collection_due() || collector_.remembered().has_unread_arrays() ||
          (collector_.marking() && policy.marking_debt() >= Collector::kStepWork));
}

void Heap::do_what_is_due(size_t allocated_bytes) {
  const Policy& policy = collector_.policy();
  if (collector_.remembered().has_unread_arrays()) {
    collector_.read_huge_arrays(std::max(kArrayBytesToReadPerPace, 2 * allocated_bytes));
    if (collector_.remembered().has_unread_arrays()) return;
  }
  // A step shares a pause with a collection only if it would otherwise fall behind.
  const bool behind = allocated_bytes > 2 * kPaceBytes || !policy.marked_since_collection();
  if (collector_.marking() && (!policy.collection_due() || behind)) {
    collector_.mark_some(std::max(Collector::kStepWork, allocated_bytes / kWordBytes));
  }
  if (!policy.collection_due()) return;
  retire_runs();
  const bool immediate = settings_.incremental == COW_OFF || settings_.move_all == COW_ON;
  if (policy.compaction_due() || settings_.generational == COW_OFF ||
      (policy.major_due() && immediate)) {
    collector_.collect_major(policy.compaction_due());
  } else if (policy.major_due()) {
    collector_.start_major(policy.all_survives());
  } else {
    collector_.collect_minor(policy.all_survives());
  }
}

/// Goes through every kind of collection in turn.
void Heap::stress(Mutator& self) {
  constexpr size_t kRound = 16;
  constexpr size_t kLittleWork = 64;
  const size_t turn = self.allocations / settings_.stress % kRound;
  pause_if(
      self, [&] { return disabled_ == 0; },
      [&] {
        retire_runs();
        if (collector_.marking()) collector_.mark_some(kLittleWork);
        if (turn == 0 || settings_.generational == COW_OFF) {
          collector_.collect_major(false);
        } else if (turn == kRound / 2 && settings_.incremental == COW_ON) {
          collector_.start_major();
        } else {
          collector_.collect_minor();
        }
      });
}

void Heap::collect(Mutator& self, cow_collection collection) {
  const bool generational = settings_.generational == COW_ON;
  const bool compacting = (collection & COW_COMPACT) != 0;
  const bool major = compacting || (collection & (COW_MAJOR | COW_INCREMENTAL)) != 0;
  const bool incremental = (collection & COW_INCREMENTAL) != 0 && generational && !compacting;
  pause(self, [&] {
    if (incremental) return collector_.start_major();
    if (!major && generational) return collector_.collect_minor();
    collector_.collect_major(compacting);
    if ((collection & COW_LAZY_SWEEP) == 0) collector_.sweep_some(SIZE_MAX);
  });
  if (!major || incremental) return;
  const os::Locked locked(lock());
  space_.trim(compacting ? 0 : std::min(settings_.nursery_size, settings_.growth_step));
}

bool Heap::step(Mutator& self, size_t work) {
  work = std::clamp<size_t>(work, 1, size_t{1} << 40);
  bool remains = false;
  pause(self, [&] {
    if (!collector_.marking()) {
      collector_.sweep_some(work);
    } else if (collector_.mark_some(work)) {
      collector_.collect_minor();
    }
    remains = collector_.marking() || space_.sweeping();
  });
  return remains;
}

void Heap::prepare_fork(Mutator& self) {
  // Blocks that wait for finalizers cannot be compacted, so those run first.
  pause(self, [&] {
    collector_.collect_major(false);
    collector_.sweep_some(SIZE_MAX);
  });
  pause(self, [&] {
    collector_.collect_major(true, true);
    space_.purge_holes();
    space_.trim(0);
  });
}

void Heap::change_disabled(int by) {
  const os::Locked locked(lock());
  disabled_ = std::max(0, disabled_ + by);
  Mutator* owner = this_thread();
  if (by < 0 && (owner == nullptr || owner->disables == 0)) {
    owner = world_.first();  // One thread may enable what another has disabled.
    while (owner != nullptr && owner->disables == 0) owner = owner->next_of_heap;
  }
  if (owner != nullptr) owner->disables += by;
}

void Heap::account_malloc(ptrdiff_t bytes) {
  collector_.policy().account_malloc(bytes);
  if (bytes <= 0 || !collector_.policy().malloc_pace_due()) return;
  // Without its runs, the thread comes to the slow path with its very next allocation.
  const os::Locked locked(lock());
  if (Mutator* self = this_thread(); self != nullptr && disabled_ == 0) self->retire(space_);
}

void Heap::run_finalizers(Mutator& self) {
  if (!space_.has_doomed() || self.finalizing != nullptr) return;
  const os::Locked locked(lock());
  while ((self.finalizing = space_.next_to_finalize()) != nullptr) {
    Block& block = *self.finalizing;
    const auto finalize = space_.type_of(block).finalize;
    for (size_t word = 0; word < block.word_count(); ++word) {
      if (block.doomed().word(word) == 0) continue;
      const uint64_t doomed = std::exchange(block.doomed().word(word), 0);
      lock().unlock();
      for_each_bit(doomed, word * kWordBits,
                   [&](SlotIndex slot) { finalize(field_at(block.address_of(slot))); });
      lock().lock();
    }
    space_.finalized(block);
  }
}

void Heap::finalize_all(Mutator& self) {
  change_disabled(1);
  inspect(self, [&] {
    collector_.sweep_some(SIZE_MAX);
    space_.doom_all();
    ending_ = true;
  });
  run_finalizers(self);
}

}  // namespace cowherd::gc
