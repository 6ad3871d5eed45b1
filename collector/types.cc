#include "collector/types.h"

#include <cstring>

#include "collector/last_error.h"

namespace cowherd::gc {
namespace {

constexpr size_t kLongestName = 4096;

const char* contradiction_in(const cow_type_info& info) {
  const bool has_layout = info.reference_mask != 0 || info.references_from != 0;
  const int ways = int{has_layout} + int{info.trace != nullptr} + int{info.conservative};
  if (ways > 1) return "give a layout (mask and offset), or trace, or conservative, but only one";
  if (info.uninitialized && (ways != 0 || info.finalize != nullptr)) {
    return "an uninitialized type can have no references and no finalizer";
  }
  if (info.references_from != COW_FROM_START &&
      (info.references_from % kWordBytes != 0 || info.references_from > Types::kLargestHeader)) {
    return "references_from is an offset in bytes: a multiple of 8, up to 32768";
  }
  return nullptr;
}

/// Gives the tail every word that it can have, since a plain array is the fastest to mark.
void set_layout(Type& type, const cow_type_info& info) {
  type.mask = info.reference_mask;
  type.tail_from = kNowhere;
  if (info.references_from == 0) return;
  size_t word = info.references_from == COW_FROM_START ? 0 : info.references_from / kWordBytes;
  while (word - 1 < kWordBits && (type.mask & bit_of(word - 1)) != 0) --word;
  if (word < kWordBits) type.mask &= bit_of(word) - 1;
  type.tail_from = word * kWordBytes;
}

}  // namespace

cow_type Types::add(const cow_type_info& info) {
  const char* name = info.name != nullptr ? info.name : "(unnamed)";
  const char* problem = contradiction_in(info);
  if (types_.size() == kMostTypes) problem = "the heap has 65535 types already";
  const size_t length = strnlen(name, kLongestName);
  void* memory = problem == nullptr && types_.reserve_more(1)
                     ? memory_.allocate(sizeof(Type) + length + 1)
                     : nullptr;
  if (memory == nullptr) {
    fail("cannot register the type %.80s: %s", name,
         problem != nullptr ? problem : "out of memory");
    return 0;
  }
  Type& type = *static_cast<Type*>(memory);
  type.id = limit();
  type.name = static_cast<char*>(std::memcpy(reinterpret_cast<char*>(&type + 1), name, length));
  set_layout(type, info);
  type.trace = info.trace;
  type.finalize = info.finalize;
  type.conservative = info.conservative;
  type.no_barriers = info.no_barriers && type.has_references();
  type.uninitialized = info.uninitialized;
  type.immovable = info.immovable;
  types_.push(&type);
  return type.id;
}

cow_type Types::add_once(uint32_t key, const cow_type_info& info) {
  while (by_key_.size() <= key) {
    if (!by_key_.push(0)) return fail("cannot register a type: out of memory");
  }
  if (by_key_[key] == 0) by_key_[key] = add(info);
  return by_key_[key];
}

Bin* Types::bin(Type& type, SizeClass size_class) {
  Bin*& bin = type.bins[size_class];
  if (bin == nullptr) bin = static_cast<Bin*>(memory_.allocate(sizeof(Bin)));
  return bin;
}

void Types::verify() const {
  for (const Type* type : types_) {
    for (const Bin* bin : type->bins) {
      if (bin != nullptr) bin->verify();
    }
  }
}

}  // namespace cowherd::gc
