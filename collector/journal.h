// The record of a heap's collections: counts, times, the profiler's rows, and the event hooks.
#pragma once

#include <cowherd/gc.h>

#include "collector/space.h"
#include "collector/spin.h"

namespace cowherd::gc {

/// Guarded by the heap's lock.
class Journal {
 public:
  struct Totals {
    uint64_t minor_count = 0;
    uint64_t major_count = 0;
    uint64_t compact_count = 0;
    uint64_t moved_objects = 0;
    uint64_t marking_ns = 0;
    uint64_t sweeping_ns = 0;  ///< Compaction included.
    uint64_t max_pause_ns = 0;
  };

  Journal(const Space& space, bool profiling);

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const MappedVector<cow_profile_row>& rows() const { return rows_; }
  void set_profiling(bool profiling);
  [[nodiscard]] bool add_hook(cow_hook hook, void* data) { return hooks_.push({hook, data}); }
  void remove_hook(cow_hook hook, void* data);

  void pause_began(uint64_t asked_at_ns);
  void pause_ended();

  // A minor collection may begin and end while a major one is marking or sweeping. The time since
  // the previous call goes to the collection that each call names.
  void resume_clock() { clock_ns_ = now_ns(); }
  void began(cow_collection collection);
  void marked_some(cow_collection collection);
  void marking_ended(cow_collection collection);
  void swept_some(cow_collection collection);
  void sweeping_ended(cow_collection collection);
  void compacted(size_t moved_objects);

 private:
  struct Hook {
    cow_hook call;
    void* data;
  };

  cow_profile_row& open_row(cow_collection collection) {
    return collection == COW_MINOR ? minor_row_ : major_row_;
  }
  void charge(cow_collection collection, uint64_t& total_ns);
  void announce(cow_event event, cow_collection collection) const;

  const Space& space_;
  Totals totals_;
  uint64_t created_ns_ = now_ns();
  uint64_t clock_ns_ = 0;
  uint64_t pause_began_ns_ = 0;
  bool profiling_;
  cow_profile_row minor_row_{};
  cow_profile_row major_row_{};
  MappedVector<cow_profile_row> rows_;
  MappedVector<Hook> hooks_;
};

}  // namespace cowherd::gc
