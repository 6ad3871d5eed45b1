// The C++ operators. A program may replace just the basic ones, and expect the others to call
// those, so they do, through the dynamic linker. The nothrow forms of new must catch what a basic
// one throws: they are left to the C++ library, which calls these.

#include <new>

#include "allocator/malloc/blocks.h"
#include "allocator/os/host_operator.h"

namespace {

using Align = std::align_val_t;
using NoThrow = const std::nothrow_t&;
using namespace cowherd::dropin;

template <typename... Arguments>
void* or_host(void* block, const char* name, Arguments... arguments) {
  if (block != nullptr) return block;
  void* host = cowherd::os::find_host_operator(name);
  return reinterpret_cast<void* (*)(Arguments...)>(host)(arguments...);
}

[[gnu::noinline]] void* new_slowly(size_t bytes) {
  return or_host(allocate_slowly(bytes), "_Znwm", bytes);
}

}  // namespace

COWHERD_EXPORT void* operator new(size_t bytes) {
  void* block = allocate_quickly(bytes);
  return block != nullptr ? block : new_slowly(bytes);
}
COWHERD_EXPORT void* operator new(size_t bytes, Align align) {
  void* block = allocate_aligned(bytes, static_cast<size_t>(align));
  return or_host(block, "_ZnwmSt11align_val_t", bytes, align);
}
extern "C" void own_delete(void* block) noexcept { release(block); }
COWHERD_EXPORT [[gnu::alias("own_delete")]] void operator delete(void* block) noexcept;
COWHERD_EXPORT void operator delete(void* block, Align) noexcept { release(block); }

/// Compilers call this one most, so it spares the jump when the basic one is ours.
COWHERD_EXPORT void operator delete(void* block, size_t) noexcept {
  void (*basic)(void*) noexcept = operator delete;
  __builtin_expect(basic == own_delete, 1) ? release(block) : basic(block);
}

// clang-format off
COWHERD_EXPORT void* operator new[](size_t bytes) { return operator new(bytes); }
COWHERD_EXPORT void* operator new[](size_t bytes, Align align) { return operator new(bytes, align); }
COWHERD_EXPORT void operator delete(void* block, NoThrow) noexcept { operator delete(block); }
COWHERD_EXPORT void operator delete(void* block, size_t, Align align) noexcept { operator delete(block, align); }
COWHERD_EXPORT void operator delete(void* block, Align align, NoThrow) noexcept { operator delete(block, align); }
COWHERD_EXPORT void operator delete[](void* block) noexcept { operator delete(block); }
COWHERD_EXPORT void operator delete[](void* block, size_t) noexcept { operator delete[](block); }
COWHERD_EXPORT void operator delete[](void* block, NoThrow) noexcept { operator delete[](block); }
COWHERD_EXPORT void operator delete[](void* block, Align align) noexcept { operator delete(block, align); }
COWHERD_EXPORT void operator delete[](void* block, size_t, Align align) noexcept { operator delete[](block, align); }
COWHERD_EXPORT void operator delete[](void* block, Align align, NoThrow) noexcept { operator delete[](block, align); }
// clang-format on
