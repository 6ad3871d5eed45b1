// The collections themselves. Who stops the threads, and what the roots are, is the caller's
// affair.
//
// An incremental major collection marks only old objects. The minor collections that go on
// meanwhile mark the young, and hand it every old object that they meet in a root, in a young
// object or in a remembered field. So it needs no barrier of its own, and its final pause is one
// more minor collection, after which it has nothing left to scan.
#pragma once

#include "collector/journal.h"
#include "collector/marker_team.h"
#include "collector/policy.h"
#include "collector/remembered.h"
#include "collector/roots.h"

namespace cowherd::gc {

/// Every call needs the heap's lock.
class Collector {
 public:
  /// A step of incremental marking scans this many references, unless its time runs out first.
  static constexpr size_t kStepWork = 48 * 1024;

  Collector(const Settings& settings, Space& space, RootSource roots);

  [[nodiscard]] Journal& journal() { return journal_; }
  [[nodiscard]] Policy& policy() { return policy_; }
  [[nodiscard]] RememberedSet& remembered() { return remembered_; }
  [[nodiscard]] MarkerTeam& team() { return team_; }
  [[nodiscard]] bool marking() const { return marking_; }

  /// Sweeps about this many slots, and winds up the major collection after the last.
  void sweep_some(size_t slots);
  void add_huge_array(const Block& block);
  void before_fork();
  void after_fork(bool in_child);

  // These need the threads stopped. The first three also need their runs retired.

  /// Also ends a major collection whose marking is nearly done.
  void collect_minor(bool promoting_all = false);
  /// Starts an incremental major collection, with a minor one.
  void start_major(bool promoting_all = false);
  /// A whole major collection, but for the lazy sweep unless it compacts.
  void collect_major(bool compacting, bool promoting_all = false);
  /// Returns whether nothing is left to scan, until the next minor collection finds more.
  bool mark_some(size_t work);
  void read_huge_arrays(size_t bytes);
  void verify();

 private:
  void finish_sweeping() { sweep_some(SIZE_MAX); }
  void abandon_marking();
  void conclude(Verdict verdict, Aging aging);

  const Settings& settings_;
  Space& space_;
  RootSource roots_;
  Journal journal_;
  Policy policy_;
  RememberedSet remembered_;
  bool marking_ = false;
  bool winding_up_ = false;  ///< A major collection has marked, and has not been seen to be swept.
  Marker marker_;
  Marker old_marker_;
  MarkerTeam team_;
};

}  // namespace cowherd::gc
