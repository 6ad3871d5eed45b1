// The blocks of one heap: handing them to threads, sweeping them, and giving them up.
#pragma once

#include "allocator/page_heap.h"
#include "allocator/sealing.h"
#include "collector/block.h"
#include "collector/settings.h"

namespace cowherd::gc {

/// Slots count from when their block is given back, and until they are swept.
struct Census {
  size_t available_slots = 0;
  size_t used_slots = 0;
  size_t used_bytes = 0;
  size_t old_slots = 0;
  uint64_t total_allocated = 0;
  uint64_t total_freed = 0;
};

/// What a collection does with the young objects that it keeps.
struct Aging {
  bool to_old = false;   ///< Otherwise by one.
  bool marking = false;  ///< A major collection is marking, and must keep what becomes old.
};

/// Guarded by the heap's lock, except for lookups of allocated objects.
class Space {
 public:
  /// A larger array would make a long pause of each minor collection that found it young.
  static constexpr size_t kLargestYoungArray = 4 * kMiB;

  explicit Space(const Settings& settings);
  Space(const Space&) = delete;
  Space& operator=(const Space&) = delete;
  ~Space() { map_.close(); }
  [[nodiscard]] bool open() { return map_.open(settings_.page_size); }

  [[nodiscard]] Types& types() { return types_; }
  [[nodiscard]] Type& type_of(const Block& block) const { return types_[block.type]; }
  [[nodiscard]] const PageHeap& pages() const { return pages_; }
  [[nodiscard]] const Census& census() const { return census_; }

  /// Every object lies between these two, and so may much else.
  [[nodiscard]] uintptr_t lowest_address() const { return lowest_address_; }
  [[nodiscard]] uintptr_t highest_address() const { return highest_address_; }
  /// How far into an object a word of a conservative object must be able to point, and still keep
  /// it alive. Only an immediate major collection holds words to that.
  [[nodiscard]] size_t deepest_offset() const { return deepest_offset_; }
  void set_deepest_offset(size_t bytes) { deepest_offset_ = bytes; }

  [[nodiscard]] Block* find(uintptr_t address) const {
    return static_cast<Block*>(map_.find(address));
  }
  [[nodiscard]] Slot slot_at(uintptr_t address) const {
    Block* block = find(address);
    return {block, block != nullptr ? block->slot_of(address) : 0};
  }
  /// The slot that a precise field refers to.
  [[nodiscard]] Slot referent(uintptr_t reference) const {
    return reference % kWordBytes == 0 ? slot_at(reference) : Slot{};
  }

  template <typename Visit>
  void for_each_block(Visit visit) const {
    pages_.for_each_span([&](Span& span) { visit(static_cast<Block&>(span)); });
  }
  template <typename Visit>
  void for_each_object(Visit visit) const {
    for_each_block([&](Block& block) {
      block.allocated().for_each_set([&](SlotIndex slot) { visit(Slot{&block, slot}); });
    });
  }
  /// The blocks that have young objects, and those of types without barriers.
  [[nodiscard]] const MappedVector<Block*>& active() const { return active_; }

  /// A swept block with a slot to fill, or null. The taker sets the bits of what it allocates.
  [[nodiscard]] Block* take(Type& type, SizeClass size_class, bool even_nearly_full = false);
  /// The same for one large object. A huge array is taken without ages, and so is born old.
  [[nodiscard]] Block* take_large(Type& type, size_t bytes);
  void give_back(Block& block);
  /// Frees an object by hand, in a heap without generations. Its block is swept, and not taken.
  void free(Slot object);
  [[nodiscard]] bool is_huge_array(const Block& block) const {
    return block.watches && block.slot_size > kLargestYoungArray &&
           type_of(block).tail_from != kNowhere;
  }
  /// Empties the evacuated blocks, finalizing nothing: their objects live on in others.
  void release_evacuated();

  /// Frees and ages the objects of the active blocks. After a major collection, the other blocks
  /// then wait to be swept. No block may be taken.
  void sweep_active(Verdict verdict, Aging aging);
  [[nodiscard]] bool sweeping() const { return sweeping_; }
  /// Sweeps waiting blocks worth about this many slots.
  void sweep_some(size_t slots);
  /// Sweeps a block if it is waiting, which may release it. Returns whether it was.
  bool sweep_if_waiting(Block& block);
  /// What the last major collection kept, once sweeping has ended.
  [[nodiscard]] size_t kept_bytes() const { return kept_bytes_; }

  /// Takes a block with doomed slots off the queue, or returns null.
  [[nodiscard]] Block* next_to_finalize();
  /// Queues the block again if it still has doomed slots.
  void finalized(Block& block);
  [[nodiscard]] bool has_doomed() const {
    return doomed_.load(std::memory_order_relaxed) != nullptr;
  }

  /// Dooms every object that has a finalizer, for the heap's end.
  void doom_all();

  /// Gives the OS the free OS pages within blocks.
  void purge_holes();
  void trim(size_t keep, size_t most = SIZE_MAX);
  /// For when no marking or sweeping is under way.
  void purge_marks() { pages_.purge_bitmap_plane(Block::kMarks); }
  /// The same. Makes a further part of the marks resident, so that no pause has to.
  void touch_some_marks();
  /// Counts down the quarantine of verify mode by this many collections.
  void shorten_quarantine(unsigned collections);

  void seal_all();
  /// Reopens whatever no relative shares any longer.
  void reopen_all();
  void after_fork(bool in_child);

  void verify() const;

 private:
  Block* take_any(Bin& bin);
  Block* adopt(Span* span, Type& type);
  Block* hand_out(Block& block, bool with_ages);
  [[nodiscard]] bool within_limit(size_t more_bytes) const;
  void sweep(Block& block, Verdict verdict, Aging aging);
  void bury(Block& block, size_t word, uint64_t dead);
  void quarantine(Block& block, SlotRange slots);
  bool age(Block& block, size_t word, Aging aging);
  void drop_ages(Block& block);
  void settle(Block& block);
  void queue_to_finalize(Block& block);

  const Settings& settings_;
  PageMap map_;
  PageHeap pages_;
  Sealing sealing_;
  Types types_;
  SidePool ages_;
  MappedVector<Block*> active_;
  Census census_;
  std::atomic<Block*> doomed_ = nullptr;
  size_t turn_ = 0;  ///< Without `fullest_first`, the buckets of a bin take turns.
  bool has_forked_ = false;
  uintptr_t lowest_address_ = UINTPTR_MAX;
  uintptr_t highest_address_ = 0;
  size_t deepest_offset_ = SIZE_MAX;

  bool sweeping_ = false;
  /// A block is swept when its first page's tag equals this. The tags are packed closer than the
  /// descriptors, so a sweep that frees nothing in a child copies next to nothing.
  uint8_t epoch_ = 0;
  SpanPool::Cursor sweep_cursor_;
  SpanPool::Cursor touch_cursor_;  ///< Starts again after each collection.
  size_t kept_bytes_ = 0;
};

}  // namespace cowherd::gc
