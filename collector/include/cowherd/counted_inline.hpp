// The inline fast paths of <cowherd/counted.hpp>. What it declares is private, though compiled into
// the program: a change here changes the library's soname.
//
// Finding a count from an address takes four loads, each waiting for the last. Objects are mostly
// made and freed beside their neighbours, so a thread keeps the answer for a few hundred of them.
#pragma once

#include <cowherd/counted.h>

#include <bit>
#include <string_view>

namespace cow::detail {

/// Up to 64 free slots of one type and size.
struct Supply {
  /// There must be one. Its count becomes 1.
  void* take() {
    const size_t index = static_cast<unsigned>(std::countr_zero(slots));
    char* object = start + index * slot_size;
    uint16_t* count = counts + index;
    slots &= slots - 1;
    __atomic_store_n(count, 1, __ATOMIC_RELAXED);
    return object;
  }

  uint64_t slots;
  char* start;
  uint16_t* counts;
  void* block;
  uint32_t slot_size;
  cow_type type;
};

/// Neighbouring slots. At least one has been freed and not given back, which keeps their page.
struct Window {
  static constexpr size_t kSlots = 512;
  static constexpr int kReciprocalShift = 46;

  [[nodiscard]] bool holds(const void* address) const { return offset_of(address) < bytes; }
  [[nodiscard]] size_t index_of(const void* address) const {
    return offset_of(address) * reciprocal >> kReciprocalShift;
  }
  [[nodiscard]] size_t offset_of(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - start;
  }
  void add(size_t index) { freed[index / 64] |= uint64_t{1} << index % 64; }

  uintptr_t start;
  size_t bytes;
  uint64_t reciprocal;
  size_t slot_size;
  uint16_t* counts;
  void (*finalize)(void* object);
  void* block;
  size_t first;      ///< The slot of the block at which it starts.
  uintptr_t wanted;  ///< The start of the last window that was missed.
  uint64_t freed[kSlots / 64];
};

/// A class chooses among these by its name, so that the address is known when compiling.
struct ThreadState {
  static constexpr size_t kWays = 32;
  /// To this depth, objects die within their owners, as C++ expects. Deeper ones wait their turn.
  static constexpr unsigned kDeepest = 32;

  unsigned constructors;  ///< While any runs, the thread collects nothing.
  unsigned depth;         ///< How many objects are being destroyed, one within the other.
  Supply supplies[kWays];
  Window windows[kWays];
};

extern "C" {
COW_API extern __thread ThreadState cow_counted_state;

/// Registers a type unless *type has been set. Its finalizer releases its objects' references.
COW_API cow_type cow_counted_class_register(cow_type* type, const cow_type_info* info);
/// Not zeroed. It also fills the supply.
COW_API void* cow_counted_class_alloc(cow_type type, size_t bytes, Supply* supply);
/// These two may move the window. The second frees an object that is destroyed, or was never made.
COW_API void cow_counted_class_release(void* object, Window* window);
COW_API void cow_counted_class_free(void* object, Window* window);
}

template <typename T>
constexpr size_t hash_of_name() {
  uint64_t hash = 0;
  for (const char letter : std::string_view(__PRETTY_FUNCTION__)) {
    hash = (hash + letter) * 0x9e3779b97f4a7c15;
  }
  return hash >> 32;
}
template <typename T>
inline constexpr size_t kWayOf = hash_of_name<T>() % ThreadState::kWays;

/// A count of exactly 1 is the last reference to an object that has never had a weak one.
template <size_t way>
void release_counted(void* reference) {
  ThreadState& state = cow_counted_state;
  Window& window = state.windows[way];
  if (!window.holds(reference)) return cow_counted_class_release(reference, &window);
  const size_t index = window.index_of(reference);
  uint16_t* count = window.counts + index;
  const auto finalize = window.finalize;
  const unsigned depth = state.depth;
  const uintptr_t start = window.start;
  void* object = reinterpret_cast<void*>(start + index * window.slot_size);
  if (__atomic_load_n(count, __ATOMIC_ACQUIRE) != 1 ||
      (finalize != nullptr && depth - 1 >= ThreadState::kDeepest - 1)) {
    return cow_counted_class_release(reference, &window);
  }
  __atomic_store_n(count, 0, __ATOMIC_RELAXED);
  if (finalize != nullptr) {
    state.depth = depth + 1;
    finalize(object);
    state.depth = depth;
    if (COW_UNLIKELY(window.start != start || __atomic_load_n(count, __ATOMIC_RELAXED) != 0)) {
      return cow_counted_class_free(object, &window);
    }
  }
  window.add(index);
}

}  // namespace cow::detail
