// What each thread has of its own: shelves of free slots, and the objects that it is destroying.
#pragma once

#include <cowherd/counted_inline.hpp>

#include "collector/counted/heap.h"

namespace cowherd::counted {

using cow::detail::Supply;
using cow::detail::ThreadState;
using cow::detail::Window;

class Thread {
 public:
  /// The calling thread's, made when first asked for. Null when out of memory.
  static Thread* current() { return current_ != nullptr ? current_ : create(); }
  /// Has threads tidied up after when they exit, and when the process forks.
  [[nodiscard]] static bool set_up();

  /// Nothing if the shelf is empty, or the size is not a small one.
  Slot take(cow_type type, size_t bytes) {
    Shelf* shelf = bytes <= largest_slot_ ? find_shelf(type, size_class_of(bytes)) : nullptr;
    return shelf != nullptr ? shelf->take() : Slot{};
  }
  /// Nothing when out of memory.
  Slot take_from_heap(cow_type type, size_t bytes);

  /// Moves a word from the shelf for blocks like this one to the supply.
  void fill(Supply& supply, const Block& like);

  /// Moves the window to the slot if it is missed twice in a row.
  void put(Slot slot, Window& window) {
    const bool near = window.block == slot.block && slot.index - window.first < Window::kSlots;
    near ? window.add(slot.index - window.first) : put_beyond(slot, window);
  }

  // What `state` has for classes, these are for the C interface.
  Supply& supply_for(cow_type type, SizeClass size_class) {
    return supplies_[(type + size_class) % ThreadState::kWays];
  }
  Window& window_for(const Block& block) { return windows_[block.way]; }

  // The heap's lock is held for these two.
  void empty_shelves();
  [[nodiscard]] bool any_other_is_inside() const;

  ThreadState& state = cow::detail::cow_counted_state;
  unsigned scopes = 0;  ///< How deeply cow_counted_enter is nested.
  /// One fell due within a constructor or destructor. The supplies stay empty meanwhile, so that
  /// the first allocation outside comes to the library.
  bool collection_waits = false;
  std::atomic<bool> inside = false;
  gc::MappedVector<Slot> dying;  ///< Their counts are zero, and they wait to be destroyed.

 private:
  using Row = std::array<Shelf*, kSizeClasses>;

  static Thread* create();
  static void before_fork();
  template <bool in_child>
  static void after_fork();
  void retire();

  Shelf* find_shelf(cow_type type, SizeClass size_class) const {
    return type < rows_.size() && rows_[type] != nullptr ? (*rows_[type])[size_class] : nullptr;
  }
  Shelf* shelf_for(const Block& block) {
    if (block.bin == nullptr) return nullptr;
    return block.sealed() ? &sealed_ : find_shelf(block.type->id, block.size_class);
  }
  Shelf* make_shelf(cow_type type, SizeClass size_class);
  void put(Shelf::Word word) {
    Shelf* shelf = shelf_for(*word.block);
    if (shelf == nullptr || !shelf->put(word)) put_slowly(word);
  }
  void put_beyond(Slot slot, Window& window);
  void put_slowly(Shelf::Word word);
  template <typename Visit>
  void for_each_shelf(Visit visit);

  static constinit thread_local Thread* current_;

  size_t largest_slot_ = 0;
  gc::MappedVector<Row*> rows_;  ///< By type.
  Thread* next_ = nullptr;
  Thread** link_ = nullptr;
  std::array<Supply, ThreadState::kWays> supplies_{};
  std::array<Window, ThreadState::kWays> windows_{};
  Shelf sealed_;  ///< Of any type and size. These only wait to be given back.
};

}  // namespace cowherd::counted
