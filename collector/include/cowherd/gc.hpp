// The collector for C++20. A class of the heap lists the members that refer to other objects:
//
//   struct Node {
//     cow::Field<Node> left, right;
//     using References = cow::References<&Node::left, &Node::right>;
//   };
//   Node* node = cow::make<Node>(thread);
//
// Plain pointers are for locals and arguments, which keep their objects alive and in place.
#pragma once

#include <cowherd/gc.h>

#include <algorithm>
#include <cowherd/gc_layout.hpp>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <utility>
#include <vector>

namespace cow {
namespace detail {

template <typename Error, typename... Why>
[[noreturn, gnu::cold]] void fail([[maybe_unused]] Why... why) {
#ifdef __cpp_exceptions
  throw Error(why...);
#else
  fprintf(stderr, "cowherd: %s\n", Error(why...).what());
  std::abort();
#endif
}

}  // namespace detail

/// Converts to `cow_heap*`, for the functions of the C interface.
class Heap {
 public:
  /// Throws std::runtime_error for a bad setting. Stacks are always scanned.
  explicit Heap(cow_heap_options options = {}) {
    options.scan_stacks = COW_ON;
    heap_ = cow_heap_create(&options);
    if (heap_ == nullptr) detail::fail<std::runtime_error>(cow_last_error());
  }
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap() { cow_heap_destroy(heap_); }

  operator cow_heap*() const { return heap_; }

 private:
  cow_heap* heap_;
};

/// Attaches the calling thread for as long as it exists. Converts to `cow_thread*`.
class Thread {
 public:
  explicit Thread(cow_heap* heap) : thread_(cow_thread_attach(heap)), heap_(heap) {
    if (thread_ == nullptr) detail::fail<std::runtime_error>(cow_last_error());
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { cow_thread_detach(thread_); }

  operator cow_thread*() const { return thread_; }

  /// Calls `call`, during which other threads may collect: see cow_blocking.
  template <typename Call>
  void blocking(Call call) {
    const auto run = [](void* data) noexcept -> void* {
      return (*static_cast<Call*>(data))(), nullptr;
    };
    cow_blocking(thread_, run, &call);
  }

  /// The type under which `make` allocates a T in this heap.
  template <typename T>
  [[nodiscard, gnu::always_inline]] cow_type type() {
    const uint32_t key = __atomic_load_n(&detail::key_of<T>, __ATOMIC_RELAXED);
    const cow_type known = key < known_ ? types_[key] : 0;
    return COW_LIKELY(known != 0) ? known : learn(detail::key_of<T>, detail::describe<T>);
  }

 private:
  [[gnu::noinline]] cow_type learn(uint32_t& key, cow_type_info (*describe)()) {
    const cow_type_info info = describe();
    const cow_type type = cow_type_for_key(heap_, &key, &info);
    if (type == 0) detail::fail<std::runtime_error>(cow_last_error());
    const uint32_t number = __atomic_load_n(&key, __ATOMIC_RELAXED);
    types_.resize(std::max(known_, number + 1));
    known_ = types_.size();
    return types_[number] = type;
  }

  cow_thread* thread_;
  cow_heap* heap_;
  uint32_t known_ = 0;
  std::vector<cow_type> types_;  ///< By key.
};

/// A region in which allocation does not collect.
class NoCollection {
 public:
  explicit NoCollection(cow_heap* heap) : heap_(heap) { cow_disable(heap); }
  NoCollection(const NoCollection&) = delete;
  NoCollection& operator=(const NoCollection&) = delete;
  ~NoCollection() { cow_enable(heap_); }

 private:
  cow_heap* heap_;
};

/// Keeps an object alive from outside the heap and the stacks: in a global, or in malloc's memory.
template <typename T>
class Root {
 public:
  explicit Root(cow_heap* heap, T* object = nullptr) : heap_(heap), object_(object) {
    cow_roots_add(heap_, slot(), 1);
  }
  Root(const Root& other) : Root(other.heap_, other.object_) {}
  Root& operator=(Root other) {
    *this = other.object_;
    return *this;
  }
  Root& operator=(T* object) {
    object_ = object;
    return *this;
  }
  ~Root() { cow_roots_remove(heap_, slot()); }

  [[nodiscard]] T* get() const { return object_; }
  T* operator->() const { return object_; }
  operator T*() const { return object_; }

 private:
  void** slot() { return static_cast<void**>(static_cast<void*>(&object_)); }

  cow_heap* heap_;
  T* object_;
};

namespace detail {

template <typename T>
[[gnu::always_inline]] inline void* allocate(Thread& thread, size_t bytes) {
  static_assert(alignof(T) <= 16, "objects of the heap are aligned to 16 bytes at most");
  const size_t aligned = (bytes + alignof(T) - 1) & ~(alignof(T) - 1);
  const cow_type type = thread.type<T>();
  void* memory = aligned >= bytes ? cow_alloc(thread, type, aligned) : nullptr;
  if (COW_UNLIKELY(memory == nullptr)) fail<std::bad_alloc>();
  return memory;
}

template <typename T, typename... Arguments>
[[gnu::always_inline]] inline T* construct(void* memory, Arguments&&... arguments) {
  if constexpr (InitializesWithoutBarriers<T, Arguments...>) {
    return ::new (memory) T{as_first_value(std::forward<Arguments>(arguments))...};
  } else if constexpr (std::is_aggregate_v<T>) {
    return ::new (memory) T{std::forward<Arguments>(arguments)...};
  } else {
    return ::new (memory) T(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace detail

/// Throws std::bad_alloc when out of memory. A T that has a destructor never moves, and is
/// destroyed as a finalizer is run: see cow_type_info.
template <typename T, typename... Arguments>
[[nodiscard, gnu::always_inline]] inline T* make(Thread& thread, Arguments&&... arguments) {
  constexpr bool kDestroys = !std::is_trivially_destructible_v<T>;
  void* memory = detail::allocate<T>(thread, sizeof(T) + (kDestroys ? 1 : 0));
  T* object = detail::construct<T>(memory, std::forward<Arguments>(arguments)...);
  if constexpr (kDestroys) detail::is_constructed<T>(memory) = true;
  return object;
}

/// A T that is followed by `tail_bytes` zeroed bytes of plain data.
template <typename T, typename... Arguments>
[[nodiscard, gnu::always_inline]] inline T* make_with_tail(Thread& thread, size_t tail_bytes,
                                                           Arguments&&... arguments) {
  static_assert(std::is_trivially_destructible_v<T>, "a class with a tail has no destructor");
  void* memory = detail::allocate<T>(thread, std::max(tail_bytes, sizeof(T) + tail_bytes));
  return detail::construct<T>(memory, std::forward<Arguments>(arguments)...);
}

/// A fixed number of Fields or of numbers, at first null or zero.
template <typename Item>
class Array {
  static_assert(detail::kIsField<Item> || std::is_arithmetic_v<Item> || std::is_enum_v<Item>,
                "an Array holds cow::Field<T> or numbers");

 public:
  [[nodiscard]] static Array* make(Thread& thread, size_t size) {
    const bool fits = size < SIZE_MAX / 2 / sizeof(Item);
    const size_t bytes = fits ? sizeof(Array) + size * sizeof(Item) : SIZE_MAX;
    return ::new (detail::allocate<Array>(thread, bytes)) Array(size);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] Item* begin() { return reinterpret_cast<Item*>(this + 1); }
  [[nodiscard]] const Item* begin() const { return reinterpret_cast<const Item*>(this + 1); }
  [[nodiscard]] Item* end() { return begin() + size_; }
  [[nodiscard]] const Item* end() const { return begin() + size_; }
  Item& operator[](size_t index) { return begin()[index]; }
  const Item& operator[](size_t index) const { return begin()[index]; }

 private:
  explicit Array(size_t size) : size_(size) {}

  alignas(size_t) alignas(Item) size_t size_;
};

/// A growing sequence of references. It is a member, listed in References, or a local.
template <typename T>
class Vector {
  using Items = Array<Field<T>>;
  Field<Items> items_;
  size_t size_ = 0;

 public:
  using References = cow::References<&Vector::items_>;

  Vector() = default;
  Vector(Vector&& other) noexcept { *this = std::move(other); }
  Vector& operator=(Vector&& other) noexcept {
    items_ = std::exchange(other.items_, nullptr);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] size_t capacity() const { return items_ ? items_->size() : 0; }
  [[nodiscard]] Field<T>* begin() { return items_ ? items_->begin() : nullptr; }
  [[nodiscard]] const Field<T>* begin() const { return items_ ? items_->begin() : nullptr; }
  [[nodiscard]] Field<T>* end() { return begin() + size_; }
  [[nodiscard]] const Field<T>* end() const { return begin() + size_; }
  Field<T>& operator[](size_t index) { return (*items_)[index]; }
  const Field<T>& operator[](size_t index) const { return (*items_)[index]; }

  void reserve(Thread& thread, size_t wanted) {
    if (wanted <= capacity()) return;
    Items* larger = Items::make(thread, wanted);
    std::copy(begin(), end(), larger->begin());
    items_ = larger;
  }
  void push_back(Thread& thread, T* object) {
    if (size_ == capacity()) reserve(thread, 2 * size_ + 3);
    (*items_)[size_++] = object;
  }
  void pop_back() { (*items_)[--size_] = nullptr; }
  void clear() { *this = Vector(); }
};

}  // namespace cow
