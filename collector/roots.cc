#include "collector/roots.h"

#include "allocator/os/fatal.h"

namespace cowherd::gc {
namespace {

void need(bool recorded) {
  if (!recorded) os::fatal("out of memory for the table of roots");
}

}  // namespace

void RegisteredRoots::add(void** slots, size_t count) {
  if (slots != nullptr) need(slots_.insert(address_of(slots), count));
}

void RegisteredRoots::remove(void** slots) {
  if (slots == nullptr) return;
  AddressTable::Entry* entry = slots_.find(address_of(slots));
  if (entry == nullptr) os::fatal("cow_roots_remove: %p was not added", static_cast<void*>(slots));
  slots_.erase(*entry);
}

void RegisteredRoots::add_callback(cow_trace trace, void* data) {
  need(callbacks_.push({trace, data}));
}

void RegisteredRoots::remove_callback(cow_trace trace, void* data) {
  bool found = false;
  callbacks_.erase_if([&](Callback callback) {
    return callback.trace == trace && callback.data == data && !std::exchange(found, true);
  });
  if (!found) os::fatal("cow_roots_remove_callback: that callback was not added with %p", data);
}

void RegisteredRoots::pin(uintptr_t object) {
  if (AddressTable::Entry* entry = pins_.find(object)) {
    ++entry->value;
  } else if (object != 0) {
    need(pins_.insert(object, 1));
  }
}

void RegisteredRoots::unpin(uintptr_t object) {
  if (object == 0) return;
  AddressTable::Entry* entry = pins_.find(object);
  if (entry == nullptr) os::fatal("cow_unpin: %p is not pinned", reinterpret_cast<void*>(object));
  if (--entry->value == 0) pins_.erase(*entry);
}

void RegisteredRoots::visit(Visitor& visitor) {
  slots_.for_each([&](uintptr_t slots, size_t count) {
    for (size_t index = 0; index < count; ++index) cow_visit(&visitor, field_at(slots) + index);
  });
  pins_.for_each([&](uintptr_t object, size_t) { visitor.visit_word_conservatively(object); });
  // Traced as one object, whose address is aligned, so that the callbacks can have weak fields.
  const cow_trace call_all = [](void* self, cow_visitor* each) {
    for (const Callback callback : static_cast<RegisteredRoots*>(self)->callbacks_) {
      callback.trace(callback.data, each);
    }
  };
  visitor.visit_traced(call_all, this);
}

}  // namespace cowherd::gc
