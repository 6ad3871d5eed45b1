// Marking: one thread's loop over the objects that it has reached but not yet scanned.
#pragma once

#include "collector/address_table.h"
#include "collector/pending_marks.h"
#include "collector/space.h"
#include "collector/visitor.h"
#include "collector/work_stack.h"

namespace cowherd::gc {

enum class Scope {
  kYoung,  ///< A minor collection, which marks in the ages.
  kOld,    ///< An incremental major collection. The minor ones that go on meanwhile do the rest.
  kAll,    ///< An immediate major collection.
};

/// Used only while the heap's threads are stopped. What it visits is marked at once, and scanned by
/// `drain`. Lack of memory makes it slower, or keeps weak referents alive, but never stops it.
class alignas(64) Marker final : public Visitor {
 public:
  struct Mode {
    Scope scope = Scope::kAll;
    bool shared = false;        ///< Other threads mark too.
    bool pins = false;          ///< Conservative words pin their blocks, for a compaction.
    bool promotes_all = false;  ///< No object will be young afterwards.
  };

  explicit Marker(const Space& space) : Visitor(nullptr), space_(space) { set_mode({}); }

  [[nodiscard]] Mode mode() const { return mode_; }
  void set_mode(Mode mode);
  /// Has a marker of the young pass the old objects that it meets to another marker, or to none.
  void pass_old_to(Marker* old_marker) { old_marker_ = old_marker; }
  [[nodiscard]] Marker* old_marker() const { return old_marker_; }

  void visit_weak(void** field) override;
  void visit_ephemeron(void** key, void** value) override;
  void visit_conservatively(uintptr_t begin, uintptr_t end) override;
  void visit_traced(cow_trace trace, void* data) override;
  void push(Work work) { overflowed_ |= !stack_.push(work); }

  /// The fields and words visited since the last call, apart from those of masks and arrays.
  size_t take_visits() { return std::exchange(visits_, 0); }

  /// Scans about `budget` references. Returns whether nothing is left.
  bool drain(size_t budget = SIZE_MAX);
  /// Marks what only ephemerons keep alive, and whatever an overflowing stack dropped.
  void finish();
  /// Clears weak fields whose objects the verdict frees.
  void clear_weak(Verdict verdict);
  /// Takes over the loose ends of a marker that has drained.
  void absorb(Marker& other);
  /// Drops all work, and returns the memory for it.
  void reset();

  [[nodiscard]] WorkStack& stack() { return stack_; }

 private:
  template <Scope scope, bool shared>
  friend class MarkLoop;

  /// Whether the object may yet be freed by a collection that this marker has a part in.
  [[nodiscard]] bool in_doubt(Slot target) const;
  [[nodiscard]] bool is_mine(Slot target) const;
  [[nodiscard]] bool is_marked(Slot target) const;
  [[nodiscard]] bool note_holder();
  void wake_values_of(uintptr_t key);
  bool trace_holders_again();
  void rescan_marked();

  const Space& space_;
  Mode mode_;
  Marker* old_marker_ = nullptr;
  bool (*drain_)(Marker&, size_t) = nullptr;
  void (*scan_conservatively_)(Marker&, uintptr_t, uintptr_t) = nullptr;
  bool overflowed_ = false;
  bool marked_a_value_ = false;  ///< Of an ephemeron.
  size_t visits_ = 0;

  /// What is being traced, until it has been noted as holding a weak field that is in doubt. It
  /// is the holder that is noted, since its fields may be elsewhere by the end of marking.
  Work holder_{};
  MappedVector<Work> holders_;
  /// While finishing: from each key that is not marked to the values that wait for it.
  AddressTable* waiting_ = nullptr;
  PendingMarks pending_;
  WorkStack stack_;
};

}  // namespace cowherd::gc
