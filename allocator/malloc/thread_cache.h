// A thread's free slots: for each size class, a stack of pointers. The slots themselves are never
// written, so freeing a block does not un-share its page.
#pragma once

#include "allocator/malloc/arena.h"
#include "allocator/malloc/misuse.h"

namespace cowherd::dropin {

/// Only its thread touches it, but a fork may stop that thread anywhere, and the child then empties
/// the cache. So at every instant, each pointer below a stack's top is a free slot of this cache.
class ThreadCache {
 public:
  /// A cache in which every stack is both empty and full, for threads that have none.
  constexpr ThreadCache() {
    for (Stack& stack : stacks_) stack.top = stack.limit = const_cast<void**>(&kBottom + 1);
  }
  /// Null when out of memory. A cache is never destroyed, but serves one thread after another.
  [[nodiscard]] static ThreadCache* create();

  /// How much the cache may hold of large slots and blocks, beyond its usual stacks.
  void set_budget(size_t bytes) { budget_ = bytes; }

  /// Null when the stack is empty.
  [[gnu::always_inline]] void* pop(SizeClass size_class) {
    Stack& stack = stacks_[size_class];
    void* block = stack.top[-1];
    if (block != nullptr) [[likely]] {
      --stack.top;
    }
    return block;
  }

  /// False when the stack is full, as that of kNoSlots always is. Slots of sealed spans wait on a
  /// stack of their own, from which nothing is popped.
  [[gnu::always_inline]] bool push(Tag tag, void* block) {
    Stack& stack = stacks_[tag];
    void** top = stack.top;
    if (top == stack.limit || top[-1] == block) [[unlikely]] {
      return false;
    }
    *top = block;
    std::atomic_signal_fence(std::memory_order_release);
    stack.top = top + 1;
    return true;
  }

  /// Refills an empty stack and pops it. Null when the arena is out of memory.
  [[nodiscard]] void* refill(SizeClass size_class, Arena& arena);
  /// Pushes what `push` refused.
  void overflow(Tag tag, void* block);
  /// The last large block that was freed, if it is of the length that these bytes need.
  [[nodiscard]] void* pop_large(size_t bytes);
  /// Keeps a large block of moderate length in place of the last one, and frees any other.
  void push_large(ArenaSpan& span);

  /// Frees every block, and starts again with short stacks.
  void flush();
  /// Counts a refill or an overflow. True now and then, when it has shortened the unused stacks.
  bool tick();

 private:
  static constexpr void* kBottom = nullptr;
  static constexpr size_t kTags = kSealed + 1;

  struct Stack {
    void** top = nullptr;
    void** limit = nullptr;
  };
  enum class Miss : uint8_t { kNone, kEmpty, kFull };
  /// What the fast paths do not read.
  struct Extent {
    void** base = nullptr;         ///< Null lies just below it.
    uint16_t usual = 0;            ///< The length that misses of one kind bring it to.
    Miss last_miss = Miss::kNone;  ///< Since the last time that `tick` was true.
  };

  [[nodiscard]] size_t count(Tag tag) const { return stacks_[tag].top - extents_[tag].base; }
  [[nodiscard]] size_t length(Tag tag) const { return stacks_[tag].limit - extents_[tag].base; }
  void lengthen(Tag tag, Miss miss);
  void set_length(Tag tag, size_t new_length);
  void shorten(Tag tag, size_t length);
  void release_oldest(Tag tag, size_t released);
  void replace_large(ArenaSpan* span);

  std::array<Stack, kTags> stacks_;
  std::array<Extent, kTags> extents_;
  ArenaSpan* large_ = nullptr;
  size_t budget_ = 0;
  size_t excess_bytes_ = 0;  ///< The room of all stacks beyond their usual lengths.
  unsigned ticks_ = 0;
};

}  // namespace cowherd::dropin
