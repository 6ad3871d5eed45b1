// Allocation without the heap's lock.
#pragma once

#include "collector/boehm/kinds.h"
#include "collector/runs.h"

namespace cowherd::gc::boehm {

/// The collector's runs, and beside them lists of spare objects of the plain kinds: those that
/// were freed by hand, and the scattered holes of a used block, each of which would be a run of its
/// own. A spare object counts as allocated, and is zero but for its link if its kind is zeroed.
class Supply : public Runs {
 public:
  static constexpr size_t kLargestQuick = COW_INLINE_BYTES;

  explicit Supply(bool one_at_a_time) : Runs(one_at_a_time), gathers_(!one_at_a_time) {}

  /// `bytes` is a multiple of the granule, up to kLargestQuick. Null if none is at hand.
  [[nodiscard, gnu::always_inline]] void* take_quickly(Kind kind, size_t bytes) {
    if (type_of(kind) >= type_limit) return nullptr;
    cow_run& run = runs[bytes / kWordBytes][type_of(kind)];
    if (char* object = run.next; object != run.end) {
      run.next = object + run.slot_size;
      // The others were brought into the cache by zeroing them.
      if (kind == kAtomic) __builtin_prefetch(object + kPrefetchBytes, 1);
      return object;
    }
    return kind < kPlainKinds ? pop(spare_[kind][kQuickClasses[bytes / kGranule]]) : nullptr;
  }

  /// Null when the thread needs another block.
  [[nodiscard]] void* take(Kind kind, SizeClass size_class);
  /// The objects that are at hand, linked by their first words.
  [[nodiscard]] void* take_list(Kind kind, size_t bytes);

  /// For an object of a plain kind that does not have its block to itself.
  void put_back(const Block& block, void* object) {
    const size_t bytes = block.slot_size;
    if (block.zeroes) std::memset(object, 0, bytes);
    void*& first = spare_[kind_of(block)][bytes <= kLargestQuick ? kQuickClasses[bytes / kGranule]
                                                                 : size_class_of(bytes)];
    store(object, address_of(first));
    COW_KEEP_ORDER();
    first = object;
  }

  /// The bytes made ready since the last call.
  size_t take_uncharged() { return Runs::take_uncharged() + std::exchange(gathered_, 0); }
  /// Empties the lists, and calls `visit(address)` for each object that they held.
  template <typename Visit>
  void take_spare(Visit visit) {
    for (auto& lists : spare_) {
      for (void*& first : lists) {
        while (first != nullptr) visit(address_of(std::exchange(first, field_at(load(first)))));
      }
    }
  }

 private:
  static constexpr size_t kPrefetchBytes = 256;
  static constexpr auto kQuickClasses = [] {
    std::array<uint8_t, kLargestQuick / kGranule + 1> classes{};
    for (size_t index = 0; index < classes.size(); ++index) {
      classes[index] = size_class_of(index * kGranule);
    }
    return classes;
  }();

  static void* pop(void*& first) {
    void* object = first;
    if (object == nullptr) return nullptr;
    first = field_at(load(object));
    COW_KEEP_ORDER();
    store(object, 0);
    return object;
  }
  [[nodiscard]] void* gather(cow_run& run);

  bool gathers_;
  size_t gathered_ = 0;
  std::array<std::array<void*, kSizeClasses>, kPlainKinds> spare_{};
};

}  // namespace cowherd::gc::boehm
