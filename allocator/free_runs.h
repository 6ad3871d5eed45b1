// Free runs of pages, listed by length so that a good fit takes constant time.
#pragma once

#include <array>

#include "allocator/os/fatal.h"
#include "allocator/size_class.h"
#include "allocator/span.h"

namespace cowherd {

class FreeRuns {
 public:
  [[nodiscard]] size_t bytes() const { return bytes_; }

  void insert(Span& run) {
    const size_t index = list_of(run.bytes);
    lists_[index].push(run);
    filled_[index / kWordBits] |= bit_of(index);
    bytes_ += run.bytes;
  }

  void remove(Span& run) {
    const size_t index = list_of(run.bytes);
    SpanList::remove(run);
    if (lists_[index].first() == nullptr) filled_[index / kWordBits] &= ~bit_of(index);
    bytes_ -= run.bytes;
  }

  /// A short run of at least `wanted` bytes, or null.
  [[nodiscard]] Span* find(size_t wanted) {
    const size_t index = list_of(wanted);
    Span* run = lists_[index].first();
    for (int tries = 0; run != nullptr && tries < kTries; run = run->next, ++tries) {
      if (run->bytes >= wanted) return run;
    }
    const size_t longer = SlotBitmap(filled_.data(), kLists).first_set({index + 1, kLists});
    return longer < kLists ? lists_[longer].first() : nullptr;
  }

  /// One of the longest runs that `suits` accepts, or null. Only a few are tried.
  template <typename Suits>
  [[nodiscard]] Span* longest(Suits suits) const {
    int tries = 0;
    for (size_t word = filled_.size(); word-- > 0;) {
      for (uint64_t left = filled_[word]; left != 0; left -= std::bit_floor(left)) {
        Span* run = lists_[word * kWordBits + std::bit_width(left) - 1].first();
        for (; run != nullptr; run = run->next) {
          if (suits(*run)) return run;
          if (++tries == kTries) return nullptr;
        }
      }
    }
    return nullptr;
  }

  void verify(SpanState state) const {
    size_t total = 0;
    for (size_t index = 0; index < kLists; ++index) {
      const Span* run = lists_[index].first();
      COWHERD_CHECK((run != nullptr) == ((filled_[index / kWordBits] & bit_of(index)) != 0));
      for (; run != nullptr; run = run->next) {
        COWHERD_CHECK(run->state == state && *run->link == run && list_of(run->bytes) == index);
        total += run->bytes;
      }
    }
    COWHERD_CHECK(total == bytes_);
  }

 private:
  static constexpr size_t kLists = 192;
  static constexpr int kTries = 8;

  /// Lengths are classed as slot sizes are, with the smallest page standing for 8 bytes.
  static size_t list_of(size_t bytes) {
    return std::min<size_t>(size_class_of(bytes / kMinPageSize * 8), kLists - 1);
  }

  std::array<SpanList, kLists> lists_{};
  std::array<uint64_t, words_for(kLists)> filled_{};
  size_t bytes_ = 0;
};

}  // namespace cowherd
