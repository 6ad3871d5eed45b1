#include "collector/journal.h"

#include "collector/profiling.h"

namespace cowherd::gc {

Journal::Journal(const Space& space, bool profiling) : space_(space), profiling_(profiling) {
  profiling::connect();
}

void Journal::set_profiling(bool profiling) {
  profiling_ = profiling;
  if (profiling) rows_ = {};
}

void Journal::remove_hook(cow_hook hook, void* data) {
  hooks_.erase_if([&](Hook each) { return each.call == hook && each.data == data; });
}

void Journal::announce(cow_event event, cow_collection collection) const {
  for (const Hook hook : hooks_) hook.call(event, collection, hook.data);
}

void Journal::pause_began(uint64_t asked_at_ns) {
  pause_began_ns_ = asked_at_ns;
  announce(COW_EVENT_ENTER, 0);
  resume_clock();
}

void Journal::pause_ended() {
  totals_.max_pause_ns = std::max(totals_.max_pause_ns, now_ns() - pause_began_ns_);
  announce(COW_EVENT_EXIT, 0);
}

void Journal::charge(cow_collection collection, uint64_t& total_ns) {
  const uint64_t before = std::exchange(clock_ns_, now_ns());
  total_ns += clock_ns_ - before;
  open_row(collection).gc_time_ns += clock_ns_ - before;
}

void Journal::began(cow_collection collection) {
  open_row(collection) = {};
  open_row(collection).collection = collection;
  open_row(collection).invoke_time_ns = clock_ns_ - created_ns_;
  announce(COW_EVENT_START, collection);
}

void Journal::marked_some(cow_collection collection) { charge(collection, totals_.marking_ns); }

void Journal::marking_ended(cow_collection collection) {
  marked_some(collection);
  ++(collection == COW_MINOR ? totals_.minor_count : totals_.major_count);
  open_row(collection).index = totals_.minor_count + totals_.major_count;
  profiling::collected(collection == COW_MINOR ? COWHERD_MINOR_COLLECTION
                                               : COWHERD_MAJOR_COLLECTION);
  announce(COW_EVENT_END_MARK, open_row(collection).collection);
}

void Journal::swept_some(cow_collection collection) { charge(collection, totals_.sweeping_ns); }

void Journal::sweeping_ended(cow_collection collection) {
  swept_some(collection);
  cow_profile_row& row = open_row(collection);
  row.use_size = space_.census().used_bytes;
  row.total_size = space_.pages().used_bytes() + space_.pages().dirty_bytes();
  row.total_objects = space_.census().available_slots;
  if (profiling_ && rows_.push(row)) {
    // A lazy sweep may end after later minor collections have.
    for (size_t at = rows_.size() - 1; at != 0 && rows_[at - 1].index > row.index; --at) {
      std::swap(rows_[at - 1], rows_[at]);
    }
  }
  announce(COW_EVENT_END_SWEEP, row.collection);
}

void Journal::compacted(size_t moved_objects) {
  profiling::collected(COWHERD_COMPACTION);
  ++totals_.compact_count;
  totals_.moved_objects += moved_objects;
}

}  // namespace cowherd::gc
