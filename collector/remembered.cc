#include "collector/remembered.h"

#include "collector/watch.h"

namespace cowherd::gc {
namespace {

/// Looks at the remembered fields of flagged cards, and passes them to a marker if it has one.
class CardScanner final : public Visitor {
 public:
  /// An old object is passed on to `old_marker` only from a holder that it has marked: the others
  /// may be dead, and it will scan them if they are not.
  CardScanner(Space& space, Marker* young_marker, Marker* old_marker)
      : Visitor(visit_field), space_(space), young_marker_(young_marker), old_marker_(old_marker) {}
  CardScanner(const CardScanner&) = delete;
  CardScanner& operator=(const CardScanner&) = delete;
  ~CardScanner() {
    if (young_marker_ != nullptr) young_marker_->pass_old_to(old_marker_);
  }

  void scan_flagged(uintptr_t begin, uintptr_t end) {
    watch::take_flagged(begin, end, [&](uintptr_t deck, uint64_t cards) {
      // Remembered fields are scattered, so their cache misses had better overlap.
      for_each_bit(cards, 0, [&](size_t card) { prefetch(deck + card * watch::kCardBytes); });
      for_each_bit(cards, 0, [&](size_t card) { scan_card(deck + card * watch::kCardBytes); });
    });
  }

  void scan_all_flagged() {
    for (const Segment* at = space_.pages().segments().first(); at != nullptr; at = at->next) {
      scan_flagged(at->start, at->end());
    }
  }

  [[nodiscard]] size_t overhead() const { return overhead_; }

  void scan_without_barriers(Block& block) {
    young_marker_->take_visits();
    for (size_t word = 0; word < block.word_count(); ++word) {
      for_each_bit(block.old_word(word), word * kWordBits, [&](SlotIndex slot) {
        choose_marker({&block, slot});
        visit_references(space_.type_of(block), {&block, slot}, *marker_);
        ++overhead_;
      });
    }
    overhead_ += young_marker_->take_visits();
  }

 private:
  static void prefetch(uintptr_t card) {
    constexpr uint64_t kWordsOfALine = 0xff;
    uint64_t pending = ~watch::bits_of(card).load(std::memory_order_relaxed);
    for (; pending != 0; pending &= ~(kWordsOfALine << (std::countr_zero(pending) & ~7))) {
      __builtin_prefetch(field_at(card) + std::countr_zero(pending));
    }
  }

  void scan_card(uintptr_t card) {
    Block* block = space_.find(card);
    // The fields of a dead object that waits to be swept may dangle.
    if (block != nullptr && space_.sweep_if_waiting(*block)) block = space_.find(card);
    if (block == nullptr || !block->watches) return;
    uint64_t pending = ~watch::bits_of(card).load(std::memory_order_relaxed);
    while (pending != 0) {
      const uintptr_t first = card + std::countr_zero(pending) * kWordBytes;
      if (!block->holds(first)) return;
      const Slot object{block, block->slot_of(first)};
      const uintptr_t end = std::min(object.address() + block->slot_size, card + watch::kCardBytes);
      const uint64_t words = pending & low_bits((end - card) / kWordBytes);
      pending &= ~words;
      if (!object.allocated()) continue;
      if (!object.young()) {
        watch::start(first, end);
        scan_fields(object, card, words);
      } else if (block->age(object.index) != 0) {
        watch::keep(card, 0);  // It is traced for now, and the store will matter once it is old.
      }
    }
  }

  void scan_fields(Slot object, uintptr_t card, uint64_t words) {
    const Type& type = space_.type_of(*object.block);
    const uintptr_t start = object.address();
    choose_marker(object);
    if (type.trace != nullptr) return scan_traced(type, start);
    if (card + std::countr_zero(words) * kWordBytes != start) {
      return scan_words(type, start, card, words);
    }
    const size_t near = std::min<size_t>(object.block->slot_size, COW_NEAR_BYTES);
    watch::for_each_card(start, start + near, [&](uintptr_t each, uint64_t mask) {
      scan_words(type, start, each, mask);
    });
  }

  void scan_traced(const Type& type, uintptr_t start) {
    constexpr size_t kManyFields = 1024;
    if (std::exchange(last_traced_, start) == start) return;
    saw_young_ = false;
    fields_seen_ = 0;
    type.trace(field_at(start), this);
    if (saw_young_ && keeps()) watch::keep(start, bit_of(start / kWordBytes));
    if (fields_seen_ >= kManyFields) overhead_ += fields_seen_;
    if (marker_ != nullptr) marker_->visit_traced(type.trace, field_at(start));
  }

  void scan_words(const Type& type, uintptr_t start, uintptr_t card, uint64_t words) {
    if (words == ~uint64_t{0}) {
      if (is_all_null(card)) return;  // As most of a new array is.
      if (card - start >= type.tail_from && hand_over(card)) return;
    }
    uint64_t young = 0;
    for_each_bit(words, 0, [&](size_t word) {
      const uintptr_t field = card + word * kWordBytes;
      const uintptr_t value = load(field_at(field));
      if (value == 0 || !(type.conservative || is_laid_out(type, field - start))) return;
      const bool is_young =
          (type.conservative ? space_.slot_at(value) : space_.referent(value)).young();
      young |= uint64_t{is_young} << word;
      if (marker_ == nullptr || (!is_young && old_marker_ == nullptr)) return;
      type.conservative ? marker_->visit_conservatively(field, field + kWordBytes)
                        : cow_visit(marker_, field_at(field));
    });
    if (young != 0 && keeps()) watch::keep(card, young);
  }

  /// Leaves a whole card of an array to the young marker's own loop, which is several times faster.
  [[nodiscard]] bool hand_over(uintptr_t card) const {
    if (young_marker_ == nullptr ||
        !young_marker_->stack().push({card + kScanRange, watch::kCardBytes})) {
      return false;
    }
    const auto is_young = [&](void*& field) { return space_.referent(load(&field)).young(); };
    if (keeps() && std::any_of(field_at(card), field_at(card + watch::kCardBytes), is_young)) {
      watch::keep(card, ~uint64_t{0});
    }
    return true;
  }

  static bool is_all_null(uintptr_t card) {
    static constexpr std::array<char, watch::kCardBytes> kNulls{};
    return std::memcmp(field_at(card), kNulls.data(), kNulls.size()) == 0;
  }

  /// Whether words through which young objects are reached have to stay remembered.
  [[nodiscard]] bool keeps() const {
    return young_marker_ == nullptr || !young_marker_->mode().promotes_all;
  }

  void choose_marker(Slot holder) {
    const bool marked = old_marker_ != nullptr && holder.block->marks().test(holder.index);
    marker_ = marked ? old_marker_ : nullptr;
    if (young_marker_ != nullptr) young_marker_->pass_old_to(std::exchange(marker_, young_marker_));
  }

  static void visit_field(cow_visitor* visitor, void** field) {
    auto& self = static_cast<CardScanner&>(*visitor);
    ++self.fields_seen_;
    self.saw_young_ = self.saw_young_ || self.space_.slot_at(load(field)).young();
  }
  void visit_conservatively(uintptr_t begin, uintptr_t end) override {
    for (; begin < end; begin += kWordBytes)
      saw_young_ |= space_.slot_at(load_unchecked(begin)).young();
  }

  Space& space_;
  Marker* young_marker_;
  Marker* old_marker_;
  Marker* marker_ = nullptr;  ///< For the holder at hand.
  uintptr_t last_traced_ = 0;
  bool saw_young_ = false;
  size_t fields_seen_ = 0;
  size_t overhead_ = 0;
};

}  // namespace

size_t RememberedSet::scan(Marker& young_marker) {
  unread_.clear();
  CardScanner scanner(space_, &young_marker, young_marker.old_marker());
  scanner.scan_all_flagged();
  for (Block* block : space_.active()) {
    if (space_.type_of(*block).no_barriers) scanner.scan_without_barriers(*block);
  }
  return scanner.overhead();
}

void RememberedSet::add_huge_array(const Block& block) {
  for (uintptr_t card = block.start; block.holds(card); card += watch::kCardBytes)
    watch::flag(card);
  unread_.push(
      {align_up(block.start, watch::kDeckBytes), align_down(block.end(), watch::kDeckBytes)});
}

void RememberedSet::read_arrays(size_t bytes, Marker* old_marker) {
  CardScanner scanner(space_, nullptr, old_marker);
  for (bytes = align_up(bytes, watch::kDeckBytes); bytes != 0 && !unread_.empty();) {
    Range& range = unread_.back();
    const size_t length = std::min(bytes, range.end - range.begin);
    scanner.scan_flagged(range.begin, range.begin + length);
    bytes -= length;
    range.begin += length;
    if (range.begin == range.end) unread_.pop();
  }
}

void RememberedSet::refine() { CardScanner(space_, nullptr, nullptr).scan_all_flagged(); }

}  // namespace cowherd::gc
