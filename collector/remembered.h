// The remembered set: the fields of old objects through which a minor collection may reach young
// ones, and through which an incremental major one may reach what it has missed.
#pragma once

#include "collector/marker.h"

namespace cowherd::gc {

/// Used only while the heap's threads are stopped. The set itself is kept by the write barrier.
class RememberedSet {
 public:
  explicit RememberedSet(Space& space) : space_(space) {}

  /// Has the marker visit every remembered field, and every old object that has no barriers. A
  /// field stays remembered while it refers to a young object. Returns the references that it read
  /// not because they were stored to: those of objects without barriers, and of large traced ones.
  [[nodiscard]] size_t scan(Marker& young_marker);

  /// Remembers all of an array that is born old, since its first stores need no barrier. It needs
  /// only the heap's lock.
  void add_huge_array(const Block& block);
  /// A minor collection would have to read all of such an array in one pause...
  [[nodiscard]] bool has_unread_arrays() const { return !unread_.empty(); }
  /// ...unless it has been read beforehand, this many bytes at a time.
  void read_arrays(size_t bytes, Marker* old_marker);
  /// For a major collection, which may free them. They stay remembered.
  void forget_unread_arrays() { unread_.clear(); }

  /// Forgets the fields that no longer refer to young objects.
  void refine();

 private:
  struct Range {
    uintptr_t begin;
    uintptr_t end;
  };

  Space& space_;
  MappedVector<Range> unread_;
};

}  // namespace cowherd::gc
