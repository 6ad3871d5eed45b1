// Where marking starts.
#pragma once

#include "collector/address_table.h"
#include "collector/visitor.h"

namespace cowherd::gc {

class Marker;

/// Lists every root of a heap whose threads are stopped.
struct RootSource {
  void (*visit)(void* self, Visitor& visitor);
  void* self;
  /// May keep more objects, once an immediate major collection has marked all that the roots reach.
  void (*marked)(void* self, Marker& marker) = nullptr;

  void operator()(Visitor& visitor) const { visit(self, visitor); }
};

/// The roots that an embedder registers. Guarded by the heap's lock. A root that cannot be
/// recorded would be a dangling pointer later, so lack of memory here ends the process.
class RegisteredRoots {
 public:
  void add(void** slots, size_t count);
  void remove(void** slots);
  void add_callback(cow_trace trace, void* data);
  void remove_callback(cow_trace trace, void* data);
  void pin(uintptr_t object);
  void unpin(uintptr_t object);
  [[nodiscard]] bool is_pinned(uintptr_t object) const { return pins_.find(object) != nullptr; }

  void visit(Visitor& visitor);

 private:
  struct Callback {
    cow_trace trace;
    void* data;
  };

  AddressTable slots_;  ///< To their count.
  AddressTable pins_;   ///< To how often.
  MappedVector<Callback> callbacks_;
};

}  // namespace cowherd::gc
