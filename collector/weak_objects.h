// Weak references, weak-keyed tables, identities and per-object finalizers. They are ordinary heap
// objects that trace ephemerons, so the collector does nothing special for any of them.
#pragma once

#include <cowherd/gc.h>

#include "collector/visitor.h"

namespace cowherd::gc {

/// A heap's share of their state. Guarded by the heap's lock.
struct WeakObjects {
  enum Kind { kWeak, kTable, kBuckets, kEntry, kFinalizer, kKinds };
  enum Table { kIdentities, kFinalizers, kTables };

  cow_type types[kKinds] = {};  ///< Each is registered when first needed.
  void* tables[kTables] = {};
  uint64_t last_identity = 0;

  void visit_roots(Visitor& visitor) {
    for (void*& table : tables) cow_visit(&visitor, &table);
  }
};

}  // namespace cowherd::gc
