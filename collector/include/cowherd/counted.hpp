// The counted heap for C++20: a smart pointer of one word, used as std::shared_ptr is.
//
//   struct Node {
//     cow::Counted<Node> next;
//     std::vector<cow::Counted<Node>> children;
//     cow::WeakCounted<Node> parent;
//     using References = cow::References<&Node::next, &Node::children>;
//   };
//   cow::Counted<Node> node = cow::make_counted<Node>();
//
// Any class can be counted. A cycle is collected if it runs through members listed in References.
#pragma once

#include <cowherd/counted.h>

#include <compare>
#include <cowherd/counted_inline.hpp>
#include <cowherd/gc.hpp>
#include <functional>
#include <optional>
#include <ranges>

namespace cow {
namespace detail {

/// A base or a member may lie at an odd offset, which the C interface would take for a tag.
inline void* word_of(const volatile void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) & ~uintptr_t{7});
}

template <typename From, typename To>
concept PointsTo = std::convertible_to<From*, To*>;

}  // namespace detail

template <typename T>
class Counted {
 public:
  using element_type = T;

  constexpr Counted() = default;
  constexpr Counted(std::nullptr_t) noexcept {}
  /// Takes another count of a live object, given `this`, a base or a member.
  explicit Counted(T* object) noexcept : object_(object) {
    if (object != nullptr) cow_retain(detail::word_of(object));
  }
  Counted(const Counted& other) noexcept : Counted(other.object_) {}
  Counted(Counted&& other) noexcept : object_(other.detach()) {}
  template <detail::PointsTo<T> Other>
  Counted(Counted<Other> other) noexcept : object_(other.detach()) {}
  Counted& operator=(Counted other) noexcept {
    swap(other);
    return *this;
  }
  ~Counted() {
    if (object_ != nullptr) detail::release_counted<detail::kWayOf<T>>(detail::word_of(object_));
  }

  /// Takes over a count that the caller owns.
  [[nodiscard]] static Counted adopt(T* object) noexcept {
    Counted owner;
    owner.object_ = object;
    return owner;
  }
  /// Hands the count to the caller.
  [[nodiscard]] T* detach() noexcept { return std::exchange(object_, nullptr); }

  void reset() noexcept { *this = nullptr; }
  void swap(Counted& other) noexcept { std::swap(object_, other.object_); }

  [[nodiscard]] T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  std::add_lvalue_reference_t<T> operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  [[nodiscard]] size_t use_count() const { return cow_reference_count(detail::word_of(object_)); }

  bool operator==(std::nullptr_t) const noexcept { return object_ == nullptr; }
  template <typename Other>
  bool operator==(const Counted<Other>& other) const noexcept {
    return object_ == other.get();
  }
  template <typename Other>
  std::strong_ordering operator<=>(const Counted<Other>& other) const noexcept {
    return std::compare_three_way()(object_, other.get());
  }

 private:
  T* object_ = nullptr;
};

template <typename T>
class WeakCounted {
 public:
  constexpr WeakCounted() = default;
  template <detail::PointsTo<T> Other>
  WeakCounted(const Counted<Other>& owner) noexcept : object_(owner.get()) {
    if (object_ != nullptr) cow_counted_weak_new(weak());
  }
  WeakCounted(const WeakCounted& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) cow_counted_weak_copy(weak());
  }
  WeakCounted(WeakCounted&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <detail::PointsTo<T> Other>
  WeakCounted(const WeakCounted<Other>& other) noexcept : WeakCounted(other.lock()) {}
  WeakCounted& operator=(WeakCounted other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~WeakCounted() {
    if (object_ != nullptr) cow_counted_weak_free(weak());
  }

  /// Null if the object has died.
  [[nodiscard]] Counted<T> lock() const noexcept {
    return Counted<T>::adopt(cow_counted_weak_lock(weak()) != nullptr ? object_ : nullptr);
  }
  [[nodiscard]] bool expired() const noexcept { return cow_reference_count(weak()) == 0; }
  void reset() noexcept { *this = WeakCounted(); }

 private:
  /// A weak reference is its object's address, with a count of its own.
  [[nodiscard]] cow_counted_weak* weak() const {
    return static_cast<cow_counted_weak*>(detail::word_of(object_));
  }

  T* object_ = nullptr;
};

/// The time from cow_counted_enter to cow_counted_leave, such as one request. Its end may collect.
class CountedScope {
 public:
  CountedScope() { cow_counted_enter(); }
  CountedScope(const CountedScope&) = delete;
  CountedScope& operator=(const CountedScope&) = delete;
  ~CountedScope() { cow_counted_leave(); }
};

namespace detail {

/// Has `visit(value, visitor)` for each type that owns Counted pointers.
template <typename T>
struct Owner {};
template <typename T>
concept OwnsCounted = requires {
  &Owner<std::remove_cv_t<T>>::visit;
};

template <typename T>
void visit_counted(const T& value, cow_visitor* visitor) {
  if constexpr (OwnsCounted<T>) Owner<T>::visit(value, visitor);
}

template <typename T>
struct Owner<Counted<T>> {
  static void visit(const Counted<T>& field, cow_visitor* visitor) {
    cow_visit(visitor, static_cast<void**>(const_cast<void*>(static_cast<const void*>(&field))));
  }
};

template <ListsReferences T>
struct Owner<T> {
  static void visit(const T& object, cow_visitor* visitor) {
    [&]<auto... listed>(References<listed...>) {
      static_assert((OwnsCounted<std::remove_reference_t<decltype(object.*listed)>> && ...),
                    "a counted class lists only members that own a cow::Counted");
      (visit_counted(object.*listed, visitor), ...);
    }
    (typename T::References{});
  }
};

/// Any other range may be a view of items that it does not own.
template <typename T>
concept OwnsItems = kIsArray<T> || requires {
  typename T::allocator_type;
};
/// The items of a JSON value are JSON values again.
template <typename T>
concept Container = !ListsReferences<T> && OwnsItems<T> && std::ranges::range<const T> &&
                    !std::same_as<std::ranges::range_value_t<const T>, T>;

template <Container T>
requires OwnsCounted<std::ranges::range_value_t<const T>>
struct Owner<T> {
  static void visit(const T& items, cow_visitor* visitor) {
    for (const auto& item : items) visit_counted(item, visitor);
  }
};

template <typename First, typename Second>
requires OwnsCounted<First> || OwnsCounted<Second>
struct Owner<std::pair<First, Second>> {
  static void visit(const std::pair<First, Second>& pair, cow_visitor* visitor) {
    visit_counted(pair.first, visitor);
    visit_counted(pair.second, visitor);
  }
};

template <OwnsCounted T>
struct Owner<std::optional<T>> {
  static void visit(const std::optional<T>& maybe, cow_visitor* visitor) {
    if (maybe) visit_counted(*maybe, visitor);
  }
};

template <typename T>
inline cow_type counted_type_of = 0;

template <typename T>
cow_type register_counted() {
  static constexpr auto kName = name_of<T>();
  cow_type_info info{};
  info.name = kName.data();
  if constexpr (OwnsCounted<T>) {
    info.trace = [](void* object, cow_visitor* visitor) {
      visit_counted(*static_cast<T*>(object), visitor);
    };
  }
  if constexpr (!std::is_trivially_destructible_v<T>) {
    info.finalize = [](void* object) { static_cast<T*>(object)->~T(); };
  }
  const cow_type type = cow_counted_class_register(&counted_type_of<T>, &info);
  if (type == 0) fail<std::runtime_error>(cow_last_error());
  return type;
}

template <typename T>
[[gnu::noinline]] void* allocate_counted_slowly() {
  cow_type type = __atomic_load_n(&counted_type_of<T>, __ATOMIC_ACQUIRE);
  if (type == 0) type = register_counted<T>();
  void* memory = cow_counted_class_alloc(type, sizeof(T), cow_counted_state.supplies + kWayOf<T>);
  if (memory == nullptr) fail<std::bad_alloc>();
  return memory;
}

/// Owns an object's memory until its constructor has returned.
struct Construction {
  explicit Construction(void* fresh) : memory(fresh) { ++cow_counted_state.constructors; }
  Construction(const Construction&) = delete;
  Construction& operator=(const Construction&) = delete;
  ~Construction() {
    --cow_counted_state.constructors;
    if (memory != nullptr) cow_counted_class_free(memory, cow_counted_state.windows);
  }

  void* memory;
};

}  // namespace detail

/// Throws std::bad_alloc when out of memory, and std::runtime_error for a bad setting.
template <typename T, typename... Arguments>
[[nodiscard]] inline Counted<T> make_counted(Arguments&&... arguments) {
  using Class = std::remove_cv_t<T>;
  static_assert(alignof(T) <= 4096, "counted objects are aligned to 4096 bytes at most");
  detail::Supply& supply = detail::cow_counted_state.supplies[detail::kWayOf<Class>];
  const cow_type type = __atomic_load_n(&detail::counted_type_of<Class>, __ATOMIC_RELAXED);
  void* memory = COW_LIKELY(supply.slots != 0 && supply.type == type)
                     ? supply.take()
                     : detail::allocate_counted_slowly<Class>();

  detail::Construction construction(memory);
  T* object = nullptr;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
  if constexpr (requires { ::new (memory) Class(std::forward<Arguments>(arguments)...); }) {
    object = ::new (memory) Class(std::forward<Arguments>(arguments)...);
  } else {
    object = ::new (memory) Class{std::forward<Arguments>(arguments)...};
  }
#pragma GCC diagnostic pop
  construction.memory = nullptr;
  return Counted<T>::adopt(object);
}

}  // namespace cow

template <typename T>
struct std::hash<cow::Counted<T>> {
  size_t operator()(const cow::Counted<T>& owner) const noexcept { return hash<T*>()(owner.get()); }
};
