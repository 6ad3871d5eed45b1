// libgc's kinds of object, each of which is one type of the collector's, and its descriptors.
#pragma once

#include "collector/boehm/interface.h"
#include "collector/visitor.h"

namespace cowherd::gc::boehm {

/// The first four have the numbers that libgc's headers compile into programs.
enum Kind : unsigned {
  kAtomic,
  kNormal,
  kUncollectable,
  kAtomicUncollectable,
  kTyped,  ///< Its last word is its descriptor.
};
inline constexpr unsigned kPlainKinds = kTyped;

constexpr cow_type type_of(Kind kind) { return kind + 1; }
inline Kind kind_of(const Block& block) { return static_cast<Kind>(block.type - 1); }
constexpr bool is_uncollectable(Kind kind) {
  return kind == kUncollectable || kind == kAtomicUncollectable;
}

/// Says which words of an object may be pointers.
using Descriptor = uintptr_t;

/// Guarded by the heap's lock.
class Kinds {
 public:
  static constexpr size_t kMostProcedures = 64;

  /// Adds the predefined kinds. `trace` must call `scan`.
  Kinds(Types& types, cow_trace trace);

  [[nodiscard]] Kind add(Descriptor descriptor, bool plus_size, bool zeroed);
  [[nodiscard]] unsigned add_procedure(MarkProcedure procedure);
  [[nodiscard]] bool has_procedures() const { return procedure_count_ > kReservedProcedures; }
  /// Bit i of the bitmap says that word i may be a pointer.
  [[nodiscard]] Descriptor describe(const uint64_t* bitmap, size_t words);

  /// For an object that is neither atomic nor conservative as a whole.
  void scan(Slot object, Visitor& visitor) const;

 private:
  static constexpr size_t kReservedProcedures = 8;

  struct Layout {
    Descriptor descriptor;
    bool plus_size;
  };

  Kind add(const char* name, Layout layout, bool zeroed);

  Types& types_;
  cow_trace trace_;
  MappedVector<Layout> layouts_;
  std::array<MarkProcedure, kMostProcedures> procedures_{};
  size_t procedure_count_ = kReservedProcedures;
  /// The bitmaps that are too long for a descriptor, each after its number of bits.
  MappedVector<uint64_t> long_bitmaps_;
};

}  // namespace cowherd::gc::boehm
