#include "collector/boehm/finalizers.h"

#include "collector/boehm/links.h"

namespace cowherd::gc::boehm {
namespace {

void keep(Visitor& visitor, const void* object) {
  visitor.visit_word_conservatively(address_of(object));
}

void mark_held_back(const Space& space, const Finalizer& finalizer, Marker& marker) {
  const Slot object = space.slot_at(address_of(finalizer.object));
  FieldVisitor each([&](void** field, bool /*precise*/) {
    const bool to_self = load(field) - object.address() < object.block->slot_size;
    if (!to_self || finalizer.order == Order::kAll) keep(marker, *field);
  });
  visit_references(space.type_of(*object.block), object, each);
}

void mark_all(Marker& marker) {
  marker.drain();
  marker.finish();
}

}  // namespace

std::optional<Finalizer> Finalizers::replace(const Finalizer& finalizer) {
  if (AddressTable::Entry* place = places_.find(address_of(finalizer.object))) {
    const Finalizer old = std::exchange(registered_[place->value], finalizer);
    if (finalizer.function == nullptr) remove(*place);
    return old;
  }
  if (finalizer.function != nullptr) {
    if (!registered_.reserve_more(1) ||
        !places_.insert(address_of(finalizer.object), registered_.size())) {
      return std::nullopt;
    }
    registered_.push(finalizer);
  }
  return Finalizer{};
}

void Finalizers::remove(AddressTable::Entry& place) {
  registered_[place.value] = registered_.back();
  places_.find(address_of(registered_.back().object))->value = place.value;
  registered_.pop();
  places_.erase(place);
}

void Finalizers::visit_roots(Visitor& visitor) const {
  for (const Finalizer& each : registered_) {
    if (each.data != nullptr) keep(visitor, each.data);
  }
  for (const Finalizer& each : queue_) {
    keep(visitor, each.object);
    keep(visitor, each.data);
  }
}

void Finalizers::queue_dead(const Space& space, Marker& marker) {
  for (const Finalizer& each : registered_) {
    const uintptr_t object = address_of(each.object);
    if (each.order != Order::kNone && is_dead(space, object) && space.slot_at(object).allocated()) {
      mark_held_back(space, each, marker);
    }
  }
  mark_all(marker);
  // Marking an object marks no other until the marker drains.
  for (size_t index = registered_.size(); index-- > 0;) {
    const Finalizer each = registered_[index];
    const uintptr_t object = address_of(each.object);
    const bool freed = !space.slot_at(object).allocated();
    if (!freed && !is_dead(space, object)) continue;
    if (freed || queue_.push(each)) remove(*places_.find(object));
    keep(marker, each.object);
  }
  mark_all(marker);
  queued_.store(queue_.size(), std::memory_order_relaxed);
}

std::optional<Finalizer> Finalizers::take_queued() {
  if (queue_.empty()) return std::nullopt;
  const Finalizer last = queue_.back();
  queue_.pop();
  queued_.store(queue_.size(), std::memory_order_relaxed);
  return last;
}

}  // namespace cowherd::gc::boehm
