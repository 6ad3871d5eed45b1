#include "collector/compactor.h"

#include <algorithm>
#include <span>
#include <tuple>
#include "collector/profiling.h"

#include "collector/watch.h"

namespace cowherd::gc {
namespace {

class Compactor {
 public:
  explicit Compactor(Space& space) : space_(space) {}

  /// In each bin, picks the emptiest blocks for as long as the others have room for their objects.
  /// Of those under half full it picks by place instead, so that the blocks that stay lie together
  /// and the side tables of the rest can go back to the OS.
  void pick_sparse_blocks() {
    MappedVector<Block*> open;
    space_.for_each_block([&](Block& block) {
      if (block.link != nullptr && !block.sealed()) open.push(&block);
    });
    std::ranges::sort(open, {}, [](const Block* block) {
      const uint32_t fullness = std::max(block->used, block->slot_count / 2);
      return std::tuple(address_of(block->bin), fullness, block->start);
    });
    for (Block** first = open.begin(); first != open.end();) {
      const Bin* bin = (*first)->bin;
      Block** end = std::find_if(first, open.end(), [&](Block* each) { return each->bin != bin; });
      pick_among({std::exchange(first, end), end});
    }
  }

  void pick_all_blocks() {
    space_.for_each_block([&](Block& block) {
      const bool movable = block.used != 0 && may_move(block) && !block.sealed() &&
                           !block.finalizing && !space_.is_huge_array(block);
      if (movable && sources_.push(&block) && block.bin != nullptr) block.bin->remove(block);
    });
  }

  void evacuate() {
    for (Block* source : sources_) {
      source->evacuated = forwarding_.reserve_more(source->used) && reserve_slots_for(*source);
      if (source->evacuated) copy_objects(*source);
      for (Block* target : targets_) space_.give_back(*target);
      targets_.clear();
    }
    for (Block* source : sources_) {
      if (!source->evacuated && source->bin != nullptr && source->quarantine == 0) {
        source->bin->file(*source);
      }
    }
  }

  // The originals stay whole until the end, so a trace function may read through a stale field.
  size_t update_references(RootSource roots) {
    FieldVisitor updater([&](void** field, bool precise) {
      const Slot target = precise ? space_.slot_at(load(field)) : Slot{};
      if (!target || !target.block->evacuated) return;
      if (const AddressTable::Entry* moved = forwarding_.find(target.address())) {
        store(field, load(field) - moved->key + moved->value);
      }
    });
    if (forwarding_.size() != 0) {
      roots(updater);
      space_.for_each_object([&](Slot object) {
        const Type& type = space_.type_of(*object.block);
        if (!object.block->evacuated && !type.conservative) visit_references(type, object, updater);
      });
    }
    return forwarding_.size();
  }

 private:
  [[nodiscard]] bool may_move(const Block& block) const {
    return !block.pinned && !space_.type_of(block).immovable;
  }

  void pick_among(std::span<Block*> of_one_bin) {
    size_t free_slots = 0;
    for (const Block* block : of_one_bin) free_slots += block->slot_count - block->used;
    for (Block* block : of_one_bin) {
      if (free_slots < block->slot_count) return;
      if (!may_move(*block) || !sources_.push(block)) continue;
      block->bin->remove(*block);
      free_slots -= block->slot_count;
    }
  }

  /// Takes blocks with room for every object of the source, so that it moves whole or not at all.
  bool reserve_slots_for(const Block& source) {
    Type& type = space_.type_of(source);
    for (size_t room = 0; room < source.used;) {
      if (!targets_.reserve_more(1)) return false;
      Block* target = source.bin != nullptr
                          ? space_.take(type, size_class_of(source.slot_size), true)
                          : space_.take_large(type, source.slot_size);
      if (target == nullptr) return false;
      targets_.push(target);
      for (SlotRange run; room < source.used; room += run.size()) {
        run = target->next_free_run(run.end, source.used);
        if (run.empty()) break;
      }
    }
    return true;
  }

  void copy_objects(Block& source) {
    Block** target = targets_.begin();
    SlotRange free;
    source.allocated().for_each_set([&](SlotIndex slot) {
      while ((free = (*target)->next_free_run(free.end, 1)).empty()) {
        ++target;
        free = {};
      }
      copy({&source, slot}, {*target, free.begin});
    });
  }

  void copy(Slot from, Slot to) {
    const size_t bytes = from.block->slot_size;
    std::memcpy(field_at(to.address()), field_at(from.address()), bytes);
    forwarding_.insert(from.address(), to.address());
    profiling::moved(from, to);
    to.block->allocated().set(to.index);
    if (to.block->ages == nullptr) return;
    // Whatever is here has just survived a collection, so it has an age and is watched.
    Ages& ages = to.block->ages[to.index / kWordBits];
    const unsigned age = from.block->age(from.index);
    (age == 1 ? ages.once : age == 2 ? ages.twice : ages.old) |= bit_of(to.index);
    ages.visited = ages.old;
    if (!to.block->watches) return;
    if (watch::has_gap(from.address(), from.address() + bytes)) {
      watch::stop(to.address(), to.address() + bytes);
      watch::for_each_card(to.address(), to.address() + bytes,
                           [](uintptr_t card, uint64_t) { watch::flag(card); });
    } else {
      watch::start(to.address(), to.address() + bytes);
    }
  }

  Space& space_;
  MappedVector<Block*> sources_;
  MappedVector<Block*> targets_;
  AddressTable forwarding_;
};

}  // namespace

size_t compact(Space& space, RootSource roots, bool move_all) {
  space.reopen_all();
  Compactor compactor(space);
  move_all ? compactor.pick_all_blocks() : compactor.pick_sparse_blocks();
  compactor.evacuate();
  const size_t moved = compactor.update_references(roots);
  space.release_evacuated();
  space.for_each_block([](Block& block) {
    if (block.pinned) block.pinned = false;
  });
  return moved;
}

}  // namespace cowherd::gc
