// The backup collector, and the gate that keeps other threads from changing what it reads.
#pragma once

#include "allocator/os/fatal.h"
#include "collector/counted/thread.h"
#include "collector/visitor.h"

namespace cowherd::counted {

/// Calls `each(field)` for each reference of an object that is neither null nor tagged.
template <typename Each>
void for_each_field(Slot slot, Each each) {
  struct Strict final : gc::Visitor {
    Strict(const gc::Type& traced, Each call)
        : Visitor([](cow_visitor* self, void** field) { static_cast<Strict*>(self)->on(field); }),
          type(traced),
          on(call) {}
    void visit_weak(void** /*field*/) override { refuse(); }
    void visit_ephemeron(void** /*key*/, void** /*value*/) override { refuse(); }
    void visit_conservatively(uintptr_t /*begin*/, uintptr_t /*end*/) override { refuse(); }
    void refuse() const {
      os::fatal("the trace function of the counted type %s may call only cow_visit", type.name);
    }
    const gc::Type& type;
    Each on;
  };
  const gc::Type& type = *slot.block->type;
  if (type.trace != nullptr) {
    Strict visitor(type, each);
    return type.trace(slot.object(), &visitor);
  }
  gc::for_each_laid_out(type, slot.address(), slot.block->slot_size, [&](void** field) {
    if (const uintptr_t value = gc::load(field); value != 0 && value % gc::kWordBytes == 0) {
      each(field);
    }
  });
}

inline Slot referent(void** field) { return Slot::of(gc::field_at(gc::load(field))); }

/// Waits while another thread searches for cycles.
void enter(Thread& self);
inline void leave(Thread& self) {
  if (--self.scopes == 0) self.inside.store(false, std::memory_order_release);
}
void open_gate_in_child();

/// Moves the objects that only cycles keep alive to `self.dying`, with their counts at zero and
/// their references to each other null. Returns false if other threads stayed inside for too long.
[[nodiscard]] bool find_garbage(Thread& self, bool only_if_due);

}  // namespace cowherd::counted
