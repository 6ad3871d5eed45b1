// jemalloc, mimalloc and tcmalloc define operator new themselves, and it bypasses malloc. So these
// operators call malloc and free, which over libstdc++ saves a step too. If anybody else has
// replaced an operator, they pass each call on instead, so that it is still reached.

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>

#include "allocator/os/host_operator.h"
#include "preload/malloc_hooks.h"
#include "preload/startup.h"

namespace cowherd::preload {
namespace {

enum class Route { kUndecided, kMalloc, kNext };
constinit Route route = Route::kUndecided;

[[gnu::always_inline]] inline bool passes_on() {
  if (route == Route::kMalloc) [[likely]] {
    return false;
  }
  if (route == Route::kUndecided) prepare_new_hooks();
  return route == Route::kNext;
}

template <class... Rest>
void* allocate(size_t size, const Rest&...) {
  return next_malloc(size);
}

template <class... Rest>
void* allocate(size_t size, std::align_val_t alignment, const Rest&...) {
  void* block = nullptr;
  const size_t bytes = std::max(static_cast<size_t>(alignment), sizeof block);
  return next_posix_memalign(&block, bytes, size) == 0 ? block : nullptr;
}

template <class... Rest>
[[gnu::always_inline]] inline void* observed_new(Next<void*(size_t, Rest...)>& next, size_t size,
                                                 std::type_identity_t<Rest>... rest) {
  if (passes_on()) return next(size, rest...);
  if (void* block = allocate(size, rest...)) [[likely]] {
    return observed(block, size);
  }
  void* host = next.address != nullptr ? next.address : os::find_host_operator(next.name);
  return reinterpret_cast<void* (*)(size_t, Rest...)>(host)(size, rest...);
}

}  // namespace

void prepare_new_hooks() {
  const recorder::Pause pause;
  find_next(Linkage::kC);
  find_next(Linkage::kCxx);
  const link_map* next = object_of(dlsym(RTLD_NEXT, "_Znwm"));
  const bool is_malloc_by_another_name =
      next == object_of(next_malloc.address) ||
      (next != nullptr && std::strstr(next->l_name, "/libstdc++.so") != nullptr);
  const bool goes_direct = next == nullptr || (is_malloc_by_another_name && operators_reach_shim());
  route = goes_direct ? Route::kMalloc : Route::kNext;
}

}  // namespace cowherd::preload

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists of parameters.
#define COWHERD_UNPACK(...) __VA_ARGS__

#define COWHERD_NEW(name, symbol, parameters, arguments, exceptions)       \
  COWHERD_HOOK void* operator name parameters exceptions {                 \
    using Hooked = void* parameters;                                       \
    COWHERD_NEXT static cowherd::preload::Next<Hooked> next(symbol);       \
    return cowherd::preload::observed_new(next, COWHERD_UNPACK arguments); \
  }

#define COWHERD_DELETE(name, symbol, parameters, arguments)          \
  COWHERD_HOOK void operator name parameters noexcept {              \
    using Hooked = void parameters;                                  \
    COWHERD_NEXT static cowherd::preload::Next<Hooked> next(symbol); \
    if (cowherd::preload::passes_on()) return next arguments;        \
    cowherd::preload::observed_free(block);                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Align = std::align_val_t;
using NoThrow = const std::nothrow_t&;

/// The ten operators for single objects, or for arrays. The prefixes begin their mangled names.
#define COWHERD_OPERATORS(new_name, new_prefix, delete_name, delete_prefix)                        \
  COWHERD_NEW(new_name, new_prefix, (size_t size), (size), )                                       \
  COWHERD_NEW(new_name, new_prefix "RKSt9nothrow_t", (size_t size, NoThrow tag), (size, tag),      \
              noexcept)                                                                            \
  COWHERD_NEW(new_name, new_prefix "St11align_val_t", (size_t size, Align align), (size, align), ) \
  COWHERD_NEW(new_name, new_prefix "St11align_val_tRKSt9nothrow_t",                                \
              (size_t size, Align align, NoThrow tag), (size, align, tag), noexcept)               \
  COWHERD_DELETE(delete_name, delete_prefix, (void* block), (block))                               \
  COWHERD_DELETE(delete_name, delete_prefix "m", (void* block, size_t size), (block, size))        \
  COWHERD_DELETE(delete_name, delete_prefix "RKSt9nothrow_t", (void* block, NoThrow tag),          \
                 (block, tag))                                                                     \
  COWHERD_DELETE(delete_name, delete_prefix "St11align_val_t", (void* block, Align align),         \
                 (block, align))                                                                   \
  COWHERD_DELETE(delete_name, delete_prefix "mSt11align_val_t",                                    \
                 (void* block, size_t size, Align align), (block, size, align))                    \
  COWHERD_DELETE(delete_name, delete_prefix "St11align_val_tRKSt9nothrow_t",                       \
                 (void* block, Align align, NoThrow tag), (block, align, tag))

COWHERD_OPERATORS(new, "_Znwm", delete, "_ZdlPv")
COWHERD_OPERATORS(new[], "_Znam", delete[], "_ZdaPv")
