#include "collector/verifier.h"

#include <cstdio>

#include "collector/watch.h"

namespace cowherd::gc {
namespace {

constexpr const char* kFreed =
    "that has been freed or moved: no root or traced field held it during a collection";
constexpr const char* kNoBarrier = "that was stored without cow_write";
constexpr const char* kNotTraced =
    "that is being freed: its type does not trace this field, or it is stale and needs clearing";

[[noreturn]] void report(const Space& space, Slot holder, void** field, Slot target,
                         const char* fault) {
  char where[200] = "a root";
  if (holder) {
    const size_t offset = address_of(field) - holder.address();
    const char* name = space.type_of(*holder.block).name;
    void* object = field_at(holder.address());
    offset < holder.block->slot_size
        ? std::snprintf(where, sizeof where, "the field at offset %zu of %s %p", offset, name,
                        object)
        : std::snprintf(where, sizeof where, "a field that %s %p traces", name, object);
  }
  os::fatal("%s refers to the %s %p %s", where, space.type_of(*target.block).name,
            static_cast<void*>(field_at(target.address())), fault);
}

bool is_remembered(const Type& type, Slot holder, void** field) {
  const uintptr_t start = holder.address();
  if (type.trace != nullptr) return watch::has_gap(start, start + holder.block->slot_size);
  return !cow_is_watched(field) ||
         (address_of(field) - start < COW_NEAR_BYTES && !cow_is_watched(field_at(start)));
}

}  // namespace

void verify_references(const Space& space, RootSource roots) {
  Slot holder;
  FieldVisitor checker([&](void** field, bool precise) {
    const Slot target = precise ? space.slot_at(load(field)) : Slot{};
    if (!target) return;
    if (!target.allocated()) report(space, holder, field, target, kFreed);
    if (holder && holder.block->watches &&
        target.block->age(target.index) < holder.block->age(holder.index) &&
        !is_remembered(space.type_of(*holder.block), holder, field)) {
      report(space, holder, field, target, kNoBarrier);
    }
  });
  roots(checker);
  space.for_each_object([&](Slot object) {
    holder = object;
    visit_references(space.type_of(*object.block), object, checker);
  });
}

void verify_verdict(const Space& space, Verdict verdict) {
  space.for_each_object([&](Slot holder) {
    const Type& type = space.type_of(*holder.block);
    if (!verdict.keeps(*holder.block, holder.index) || type.uninitialized) return;
    const auto check = [&](void** field, const char* fault) {
      const Slot target = space.referent(load(field));
      if (target.allocated() && target.address() == load(field) &&
          !verdict.keeps(*target.block, target.index)) {
        report(space, holder, field, target, fault);
      }
    };
    FieldVisitor declared([&](void** field, bool) { check(field, kNoBarrier); });
    visit_references(type, holder, declared);
    for (size_t offset = 0; offset < holder.block->slot_size; offset += kWordBytes) {
      check(field_at(holder.address() + offset), kNotTraced);
    }
  });
}

}  // namespace cowherd::gc
