#include "collector/boehm/kinds.h"

#include "allocator/os/fatal.h"

namespace cowherd::gc::boehm {
namespace {

enum Tag : Descriptor { kLength, kBitmap, kProcedure, kPerObject };
constexpr int kTagBits = 2;
constexpr Descriptor kTagMask = low_bits(kTagBits);
constexpr int kEnvironmentShift = kTagBits + std::countr_zero(Kinds::kMostProcedures);
/// One of the reserved procedures. Its environment is where the bitmap is kept.
constexpr size_t kLongBitmapProcedure = 1;
constexpr intptr_t kIndirectBias = 16;

void visit_word(Visitor& visitor, Slot object, size_t index) {
  const uintptr_t word = object.address() + index * kWordBytes;
  if (index < object.block->slot_size / kWordBytes) {
    visitor.visit_conservatively(word, word + kWordBytes);
  }
}

/// The descriptor that lies in the object, or in what its first word points to.
Descriptor own_descriptor(uintptr_t object, Descriptor place) {
  const auto offset = static_cast<intptr_t>(place & ~kTagMask);
  if (offset >= 0) return load(field_at(object + offset));
  const uintptr_t type = load(field_at(object));
  return type != 0 ? load(field_at(type - offset - kIndirectBias)) : kLength;
}

}  // namespace

Kinds::Kinds(Types& types, cow_trace trace) : types_(types), trace_(trace) {
  add("atomic", {kLength, false}, false);
  add("normal", {kLength, true}, true);
  add("uncollectable", {kLength, true}, true);
  add("atomic uncollectable", {kLength, false}, false);
  add("typed", {kPerObject - kWordBytes, true}, true);
}

Kind Kinds::add(Descriptor descriptor, bool plus_size, bool zeroed) {
  return add("custom", {descriptor, plus_size}, zeroed);
}

Kind Kinds::add(const char* name, Layout layout, bool zeroed) {
  const bool plain = layout.descriptor == kLength;
  cow_type_info info{};
  info.name = name;
  info.trace = plain ? nullptr : trace_;
  info.conservative = plain && layout.plus_size;
  info.uninitialized = plain && !layout.plus_size && !zeroed;
  if (!layouts_.push(layout) || types_.add(info) == 0) os::fatal("cannot add a kind of object");
  return static_cast<Kind>(layouts_.size() - 1);
}

unsigned Kinds::add_procedure(MarkProcedure procedure) {
  if (procedure_count_ == kMostProcedures) os::fatal("GC_new_proc: too many mark procedures");
  procedures_[procedure_count_] = procedure;
  return procedure_count_++;
}

Descriptor Kinds::describe(const uint64_t* bitmap, size_t words) {
  const auto is_pointer = [&](size_t word) { return bitmap[word / kWordBits] & bit_of(word); };
  while (words != 0 && is_pointer(words - 1) == 0) --words;
  if (words <= kWordBits - kTagBits) {
    Descriptor descriptor = kBitmap;
    for (size_t word = 0; word < words; ++word) {
      if (is_pointer(word) != 0) descriptor |= bit_of(kWordBits - 1 - word);
    }
    return descriptor;
  }
  if (!long_bitmaps_.reserve_more(1 + words_for(words))) return words * kWordBytes | kLength;
  const size_t place = long_bitmaps_.size();
  long_bitmaps_.push(words);
  for_each_word({0, words},
                [&](size_t index, uint64_t mask) { long_bitmaps_.push(bitmap[index] & mask); });
  return place << kEnvironmentShift | kLongBitmapProcedure << kTagBits | kProcedure;
}

void Kinds::scan(Slot object, Visitor& visitor) const {
  const uintptr_t start = object.address();
  const size_t size = object.block->slot_size;
  const Layout layout = layouts_[kind_of(*object.block)];
  Descriptor descriptor = layout.descriptor + (layout.plus_size ? size : 0);
  if ((descriptor & kTagMask) == kPerObject) descriptor = own_descriptor(start, descriptor);

  if ((descriptor & kTagMask) == kLength) {
    visitor.visit_conservatively(start, start + align_down(std::min(descriptor, size), kWordBytes));
  } else if ((descriptor & kTagMask) == kBitmap) {
    for_each_bit(descriptor & ~kTagMask, 0,
                 [&](size_t bit) { visit_word(visitor, object, kWordBits - 1 - bit); });
  } else if ((descriptor & kTagMask) == kProcedure) {
    const size_t index = (descriptor >> kTagBits) % kMostProcedures;
    const uintptr_t environment = descriptor >> kEnvironmentShift;
    if (index == kLongBitmapProcedure) {
      SlotBitmap(&long_bitmaps_[environment + 1], long_bitmaps_[environment])
          .for_each_set([&](size_t word) { visit_word(visitor, object, word); });
    } else if (procedures_[index] != nullptr) {
      procedures_[index](field_at(start), &visitor, field_at(UINTPTR_MAX), environment);
    }
  }
}

}  // namespace cowherd::gc::boehm
