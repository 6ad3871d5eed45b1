// Finalizers of single objects. Unlike a type's, they get their object whole, and may keep it.
#pragma once

#include <optional>

#include "collector/boehm/interface.h"
#include "collector/marker.h"

namespace cowherd::gc::boehm {

/// What a dead object with a finalizer holds back from being finalized in the same collection.
enum class Order {
  kAll,         ///< All that it reaches, itself included.
  kAllButSelf,  ///< The same, but for its direct references to itself.
  kNone,
};

struct Finalizer {
  void* object;
  FinalizerFunction function;
  void* data;
  Order order;
};

/// Guarded by the heap's lock.
class Finalizers {
 public:
  /// About what one costs in the tables.
  static constexpr size_t kBytesEach = 2 * sizeof(Finalizer) + 4 * sizeof(AddressTable::Entry);

  /// A null function removes the object's finalizer. Returns the one that it had, which is all
  /// null if it had none, or nothing for lack of memory.
  [[nodiscard]] std::optional<Finalizer> replace(const Finalizer& finalizer);

  void visit_roots(Visitor& visitor) const;
  /// After marking: queues the finalizers that are due, and marks all that they could use.
  void queue_dead(const Space& space, Marker& marker);

  /// Needs no lock.
  [[nodiscard]] bool any_queued() const { return queued_.load(std::memory_order_relaxed) != 0; }
  [[nodiscard]] std::optional<Finalizer> take_queued();

 private:
  void remove(AddressTable::Entry& place);

  MappedVector<Finalizer> registered_;
  AddressTable places_;  ///< From an object to its index in `registered_`.
  MappedVector<Finalizer> queue_;
  std::atomic<size_t> queued_ = 0;  ///< The size of the queue.
};

}  // namespace cowherd::gc::boehm
