// The counted heap's types and blocks: lending slots to threads, and taking them back.
#pragma once

#include <cowherd/counted_inline.hpp>

#include "allocator/page_heap.h"
#include "allocator/retention.h"
#include "allocator/sealing.h"
#include "collector/counted/shelf.h"
#include "collector/settings.h"

namespace cowherd::counted {

/// Guards the heap and the list of threads.
extern os::Mutex heap_lock;

class Heap {
 public:
  explicit Heap(const gc::Settings& settings);

  /// Returns 0 and sets the last error when it refuses.
  [[nodiscard]] cow_type add_type(const cow_type_info& info, bool is_class);
  [[nodiscard]] bool has_type(cow_type type) const { return types_.has(type); }

  /// Leaves an empty shelf empty when out of memory.
  void refill(Shelf& shelf, cow_type type, SizeClass size_class);
  [[nodiscard]] Slot take_large(cow_type type, size_t bytes);
  void give_back(Shelf::Word word);
  /// The oldest words of a shelf.
  void give_back(Shelf& shelf, size_t words);
  void trim();

  template <typename Visit>
  void for_each_block(Visit visit) const {
    pages_.for_each_span([&](Span& span) { visit(static_cast<Block&>(span)); });
  }

  /// Needs no lock.
  [[nodiscard]] bool collection_due() const { return due_.load(std::memory_order_relaxed); }
  void collected(size_t objects, uint64_t pause_ns);
  /// Makes a collection due when the live bytes have grown by this share.
  void collect_after_growing(double share);
  [[nodiscard]] cow_counted_stats stats() const;

  void before_fork();
  void after_fork(bool in_child);

 private:
  Block* take_block(cow_type type, SizeClass size_class, bool may_grow);
  Block* adopt(Span* span, cow_type type);
  void lend(Block& block, SlotRange slots);
  void release(Block& block);
  void review_free_pages();
  [[nodiscard]] bool within_limit(size_t more_bytes) const;

  const gc::Settings settings_;
  PageHeap pages_;
  Sealing sealing_;
  Retention retention_;
  SidePool counts_{Block::kPlanes};
  gc::Types types_;
  gc::MappedVector<bool> is_class_;  ///< By type, from 1.
  cow_counted_stats stats_{};

  size_t collect_at_bytes_;
  alignas(64) std::atomic<bool> due_ = false;
};

/// Made with the first type, and never destroyed.
extern Heap* heap;

}  // namespace cowherd::counted
