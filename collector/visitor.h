// What a trace function reports to, and the plain walk over an object's references.
#pragma once

#include <cowherd/gc.h>

#include <cstring>

#include "collector/block.h"

namespace cowherd::gc {

inline void** field_at(uintptr_t address) { return reinterpret_cast<void**>(address); }
/// A field may have been written as any type of pointer, or as an integer.
inline uintptr_t load(const void* field) {
  uintptr_t value;
  std::memcpy(&value, field, sizeof value);
  return value;
}
inline void store(void* field, uintptr_t value) { std::memcpy(field, &value, sizeof value); }

/// For memory that is not ours to read by the language's rules: stacks, with their red zones.
__attribute__((no_sanitize("address", "thread"))) inline uintptr_t load_unchecked(
    uintptr_t address) {
  return *reinterpret_cast<const volatile uintptr_t*>(address);
}

/// Unless overridden, weak references count as strong ones, and conservative words as nothing.
class Visitor : public cow_visitor {
 public:
  virtual void visit_weak(void** field) { cow_visit(this, field); }
  virtual void visit_ephemeron(void** key, void** value) {
    cow_visit(this, key);
    cow_visit(this, value);
  }
  virtual void visit_conservatively(uintptr_t /*begin*/, uintptr_t /*end*/) {}
  /// Visits the roots that an embedder's function reports.
  virtual void visit_traced(cow_trace trace, void* data) { trace(data, this); }

  void visit_word_conservatively(const uintptr_t& word) {
    visit_conservatively(address_of(&word), address_of(&word + 1));
  }

 protected:
  explicit Visitor(void (*visit_field)(cow_visitor*, void**)) : cow_visitor{visit_field} {}
  ~Visitor() = default;
};

/// Calls `visit(field, precise)` for each field that is neither null nor, if precise, tagged.
template <typename Visit>
class FieldVisitor : public Visitor {
 public:
  explicit FieldVisitor(Visit each)
      : Visitor([](cow_visitor* self, void** field) {
          static_cast<FieldVisitor*>(self)->each_(field, true);
        }),
        each_(each) {}

  void visit_conservatively(uintptr_t begin, uintptr_t end) override {
    for (; begin < end; begin += kWordBytes) {
      uintptr_t copy = load_unchecked(begin);
      if (copy != 0) each_(reinterpret_cast<void**>(&copy), false);
    }
  }

 private:
  Visit each_;
};

/// Whether the word at this offset is a reference by the type's mask or tail.
inline bool is_laid_out(const Type& type, size_t offset) {
  const size_t word = offset / kWordBytes;
  return offset >= type.tail_from || (word < kWordBits && (type.mask & bit_of(word)) != 0);
}

/// Calls `each(field)` for each word of a slot that is a reference by the type's mask or tail.
template <typename Each>
void for_each_laid_out(const Type& type, uintptr_t start, size_t size, Each each) {
  for_each_bit(type.mask & low_bits(std::min(size / kWordBytes, kWordBits)), 0,
               [&](size_t word) { each(field_at(start) + word); });
  for (size_t offset = type.tail_from; offset < size; offset += kWordBytes) {
    each(field_at(start + offset));
  }
}

inline void visit_references(const Type& type, Slot object, Visitor& visitor) {
  const uintptr_t start = object.address();
  const size_t size = object.block->slot_size;
  if (type.trace != nullptr) return visitor.visit_traced(type.trace, field_at(start));
  if (type.conservative) return visitor.visit_conservatively(start, start + size);
  for_each_laid_out(type, start, size, [&](void** field) { cow_visit(&visitor, field); });
}

}  // namespace cowherd::gc
