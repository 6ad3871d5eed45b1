// The part of <cowherd/gc.hpp> that says where a class keeps its references, and derives the
// collector's description of the class from that.
#pragma once

#if __cplusplus < 202002L
#error "the C++ interface of cowherd needs C++20: compile with -std=c++20"
#endif

#include <cowherd/gc.h>

#include <array>
#include <concepts>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cow {

/// The members that refer to objects: each a Field, a Weak, an array of those, or a class that has
/// References of its own. A derived class lists those of its bases too.
template <auto... members>
struct References {};

template <typename Item>
class Array;

namespace detail {

template <typename T>
struct FirstValue {
  T* object;
  operator T*() const noexcept { return object; }
};

/// Every store runs the write barrier, and there is no other way to change it.
template <typename T, bool weak>
class Reference {
 public:
  Reference() = default;
  Reference(std::nullptr_t) noexcept {}
  Reference(T* object) noexcept { *this = object; }
  Reference(const Reference& other) noexcept { *this = other.object_; }
  template <std::derived_from<T> Derived, bool other_weak>
  Reference(const Reference<Derived, other_weak>& other) noexcept : Reference(other.get()) {}
  template <std::derived_from<T> Derived>
  Reference(FirstValue<Derived> value) noexcept : object_(value.object) {}

  [[gnu::always_inline]] Reference& operator=(T* object) noexcept {
    if (COW_UNLIKELY(cow_is_watched(this))) cow_remember(this);
    COW_KEEP_ORDER();
    object_ = object;
    return *this;
  }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it stores the same pointer.
  Reference& operator=(const Reference& other) noexcept {
    *this = other.object_;
    return *this;
  }
  template <std::derived_from<T> Derived, bool other_weak>
  Reference& operator=(const Reference<Derived, other_weak>& other) noexcept {
    *this = other.get();
    return *this;
  }

  [[nodiscard]] T* get() const { return object_; }
  T* operator->() const { return object_; }
  operator T*() const { return object_; }

  // On its own in malloc's memory, nothing would trace it. That calls for a Root.
  static void* operator new(size_t) = delete;
  static void* operator new[](size_t) = delete;

 private:
  T* object_ = nullptr;
};

}  // namespace detail

/// A member that keeps an object alive.
template <typename T>
using Field = detail::Reference<T, false>;
/// A member that becomes null when nothing else keeps its object alive.
template <typename T>
using Weak = detail::Reference<T, true>;

}  // namespace cow

/// A standard container would hide its fields from the collector. Use cow::Vector.
template <typename T, bool weak>
class std::allocator<cow::detail::Reference<T, weak>>;

namespace cow::detail {

template <typename T>
inline constexpr bool kIsField = false;
template <typename T>
inline constexpr bool kIsField<Field<T>> = true;
template <typename T>
inline constexpr bool kIsWeak = false;
template <typename T>
inline constexpr bool kIsWeak<Weak<T>> = true;
template <typename T>
inline constexpr bool kIsArray = std::is_array_v<T>;
template <typename T, size_t size>
inline constexpr bool kIsArray<std::array<T, size>> = true;

template <typename T>
concept ListsReferences = requires {
  typename T::References;
};

/// False for a member of a virtual base, which only a constructed object can find.
template <typename T, typename Member, typename Owner>
constexpr bool has_fixed_place(Member Owner::* /*member*/) {
  return requires(Owner * owner) { static_cast<T*>(owner); };
}

/// Calls `visit(field, weak)` for each reference in a member. It reads nothing.
template <typename Member, typename Visit>
void for_each_reference(const Member& member, const Visit& visit) {
  if constexpr (kIsField<Member> || kIsWeak<Member>) {
    visit(static_cast<void**>(const_cast<void*>(static_cast<const void*>(&member))),
          kIsWeak<Member>);
  } else if constexpr (kIsArray<Member>) {
    for (const auto& item : member) for_each_reference(item, visit);
  } else {
    static_assert(!std::is_pointer_v<Member>, "a plain pointer has no barrier: use cow::Field");
    static_assert(ListsReferences<Member>,
                  "a class of the heap needs `using References = cow::References<...>`");
    [&]<auto... listed>(References<listed...>) {
      static_assert((has_fixed_place<Member>(listed) && ...),
                    "a reference cannot be in a virtual or private base");
      (for_each_reference(member.*listed, visit), ...);
    }
    (typename Member::References{});
  }
}

template <typename Argument>
decltype(auto) as_first_value(Argument&& argument) noexcept {
  using Value = std::remove_cvref_t<Argument>;
  if constexpr (std::is_pointer_v<Value> && std::is_class_v<std::remove_pointer_t<Value>>) {
    return FirstValue<std::remove_pointer_t<Value>>{argument};
  } else {
    return std::forward<Argument>(argument);
  }
}

/// Whether no collection can come between allocating a T and setting its Fields from pointers.
template <typename T, typename... Arguments>
concept InitializesWithoutBarriers = std::is_aggregate_v<T> &&
    std::is_trivially_destructible_v<T> && requires(Arguments... arguments) {
  {
    T { as_first_value(static_cast<Arguments>(arguments))... }
  }
  noexcept;
};

/// Set after the constructor has returned, in the byte that follows the object.
template <typename T>
bool& is_constructed(void* object) {
  return static_cast<bool*>(object)[sizeof(T)];
}

/// Numbers the classes of the process, which each heap registers when it first meets them.
template <typename T>
inline uint32_t key_of = 0;

template <typename T>
constexpr auto name_of() {
  constexpr std::string_view kSignature = __PRETTY_FUNCTION__;  // "... T = Node]"
  constexpr size_t kStart = kSignature.find("T = ") + 4;
  std::array<char, kSignature.size() - kStart> name{};
  kSignature.copy(name.data(), name.size() - 1, kStart);
  return name;
}

template <typename T>
void lay_out(cow_type_info& info, const T* /*tag*/) {
  const std::unique_ptr<void, decltype(&free)> storage(aligned_alloc(alignof(T), sizeof(T)), free);
  bool fits_a_mask = storage != nullptr;
  if (fits_a_mask) {
    for_each_reference(*static_cast<T*>(storage.get()), [&](void** field, bool weak) {
      const size_t word = field - static_cast<void**>(storage.get());
      fits_a_mask &= !weak && word < 64;
      info.reference_mask |= uint64_t{1} << word % 64;
    });
  }
  if (fits_a_mask) return;
  info.reference_mask = 0;
  info.trace = [](void* object, cow_visitor* visitor) {
    for_each_reference(*static_cast<T*>(object), [=](void** field, bool weak) {
      weak ? cow_visit_weak(visitor, field) : cow_visit(visitor, field);
    });
  };
}

template <typename Item>
void lay_out(cow_type_info& info, const Array<Item>* /*tag*/) {
  if constexpr (kIsField<Item>) info.references_from = sizeof(Array<Item>);
}

template <typename T>
cow_type_info describe() {
  static constexpr auto kName = name_of<T>();
  cow_type_info info{};
  info.name = kName.data();
  lay_out(info, static_cast<const T*>(nullptr));
  if constexpr (!std::is_trivially_destructible_v<T>) {
    info.immovable = true;  // It may point into itself, as a std::string does.
    info.finalize = [](void* object) {
      if (is_constructed<T>(object)) static_cast<T*>(object)->T::~T();
    };
  }
  return info;
}

}  // namespace cow::detail
