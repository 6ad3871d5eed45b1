// Trial deletion. An object whose count is more than the references to it from other objects is
// held from outside, and whatever no such object reaches is garbage. It needs no roots, and writes
// to no live object and to no live object's count.
#include "collector/counted/cycles.h"

#include <ctime>
#include <new>

#include "allocator/os/keep_errno.h"
#include "collector/spin.h"

namespace cowherd::counted {
namespace {

class Search {
 public:
  /// Finds nothing when out of memory.
  void run(gc::MappedVector<Slot>& garbage) {
    if (!copy_counts()) return;
    for_each_object([&](Slot object) { subtract_references_of(object); });
    bool complete = true;
    size_t unreached = 0;
    for_each_object([&](Slot object) {
      if (tally(object) != kUnheld && tally(object) != kReached) complete &= reach_from(object);
    });
    for_each_object([&](Slot object) { unreached += tally(object) == kUnheld ? 1 : 0; });
    if (!complete || unreached == 0 || !garbage.reserve_more(unreached)) return;
    for_each_object([&](Slot object) {
      if (tally(object) != kUnheld) return;
      cut_loose(object);
      garbage.push(object);
    });
  }

 private:
  // Any other tally is kUnheld plus the counts that are not yet explained.
  static constexpr uint32_t kNoObject = 0;
  static constexpr uint32_t kUnheld = 1;
  static constexpr uint32_t kReached = UINT32_MAX;

  [[nodiscard]] uint32_t& tally(Slot slot) const {
    return reinterpret_cast<uint32_t*>(
        tallies_.data())[slot.block->first_tally * kWordBits + slot.index];
  }

  template <typename Visit>
  void for_each_slot(Visit visit) const {
    for (Block* block : blocks_) {
      for (SlotIndex index = 0; index < block->slot_count; ++index) visit(Slot{block, index});
    }
  }
  template <typename Visit>
  void for_each_object(Visit visit) const {
    for_each_slot([&](Slot slot) {
      if (tally(slot) != kNoObject) visit(slot);
    });
  }
  /// An object without references is in no cycle, and so has no tally.
  template <typename Visit>
  void for_each_edge(Slot object, Visit visit) const {
    for_each_field(object, [&](void** field) {
      const Slot target = referent(field);
      if (target && target.block->searched) visit(field, target);
    });
  }

  bool copy_counts() {
    uint32_t words = 0;
    bool listed = true;
    heap->for_each_block([&](Block& block) {
      if (!block.searched) return;
      listed &= blocks_.push(&block);
      store_if_changed(block.first_tally, words);
      words += words_for(block.slot_count);
    });
    if (!listed || words == 0) return false;
    tallies_ = os::Mapping(words * kWordBits * sizeof(uint32_t));
    if (!tallies_) return false;
    os::populate(tallies_.data(), tallies_.size());
    for_each_slot([&](Slot slot) {
      const size_t count = slot.count().value();
      tally(slot) = count == 0 ? kNoObject : std::min<size_t>(kUnheld + count, kReached - 1);
    });
    return true;
  }

  void subtract_references_of(Slot object) const {
    for_each_edge(object, [&](void** /*field*/, Slot target) {
      if (tally(target)-- > kUnheld) return;
      os::fatal("a %s has more references than counts; one is in a %s. Is a cow_retain missing?",
                target.block->type->name, object.block->type->name);
    });
  }

  bool reach_from(Slot root) {
    tally(root) = kReached;
    bool complete = stack_.push(root);
    while (!stack_.empty()) {
      const Slot object = stack_.back();
      stack_.pop();
      for_each_edge(object, [&](void** /*field*/, Slot target) {
        if (std::exchange(tally(target), kReached) != kReached) complete &= stack_.push(target);
      });
    }
    return complete;
  }

  /// No finalizer can then come upon a dead object, by a field or by a weak reference.
  void cut_loose(Slot object) const {
    object.count().clear();
    for_each_edge(object, [&](void** field, Slot target) {
      if (tally(target) == kUnheld) gc::store(field, 0);
    });
  }

  gc::MappedVector<Block*> blocks_;
  gc::MappedVector<Slot> stack_;
  os::Mapping tallies_;
};

constexpr uint64_t kLeastPatienceNs = 5'000'000;
constexpr uint64_t kMostPatienceNs = 1'000'000'000;

/// Held by the thread that searches, and taken before the heap's lock.
constinit os::Mutex gate;
constinit std::atomic<bool> gate_closed = false;
/// How long the gate stays closed while threads are inside. It cannot be for ever: one of them may
/// be waiting for a thread that stands at the gate.
constinit uint64_t patience_ns = kLeastPatienceNs;

bool search_when_alone(Thread& self) {
  for (const uint64_t closed_at = gc::now_ns();;) {
    {
      const os::Locked locked(heap_lock);
      if (!self.any_other_is_inside()) {
        Search().run(self.dying);
        heap->collected(self.dying.size(), gc::now_ns() - closed_at);
        heap->collect_after_growing(1);
        return true;
      }
      if (gc::now_ns() - closed_at > patience_ns) {
        heap->collect_after_growing(1.0 / 8);
        return false;
      }
    }
    const timespec moment{.tv_sec = 0, .tv_nsec = 20'000};
    nanosleep(&moment, nullptr);
  }
}

}  // namespace

// Each side sets its own flag and then reads the other's, so at least one of them sees both.
void enter(Thread& self) {
  if (self.scopes++ != 0) return;
  if (__libc_single_threaded != 0) return self.inside.store(true, std::memory_order_relaxed);
  self.inside.store(true);
  if (!gate_closed.load()) return;
  self.inside.store(false);
  const os::Locked locked(gate);
  self.inside.store(true);
}

void open_gate_in_child() {
  new (&gate) os::Mutex;
  gate_closed.store(false);
}

bool find_garbage(Thread& self, bool only_if_due) {
  const os::KeepErrno keep;
  self.inside.store(false);  // Another thread may be at the same, and waiting for this one.
  const os::Locked locked(gate);
  bool done = only_if_due && !heap->collection_due();
  if (!done) {
    gate_closed.store(true);
    done = search_when_alone(self);
    gate_closed.store(false);
    patience_ns =
        std::clamp(done ? patience_ns / 2 : patience_ns * 2, kLeastPatienceNs, kMostPatienceNs);
  }
  self.inside.store(self.scopes != 0);
  return done;
}

}  // namespace cowherd::counted
