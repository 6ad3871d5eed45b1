#include "preload/adapters/python_heap.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "allocator/os/memory.h"

namespace cowherd::preload::adapters::python {
namespace {

/// PyMemAllocatorEx.
struct Allocator {
  void* context;
  void* (*allocate)(void* context, size_t bytes);
  void* (*allocate_zeroed)(void* context, size_t count, size_t bytes);
  void* (*resize)(void* context, void* block, size_t bytes);
  void (*release)(void* context, void* block);
};

constexpr int kMemoryDomain = 1;
constexpr int kObjectDomain = 2;

constexpr size_t kLargestSlot = 512;
constexpr size_t kSlotStep = 16;

constinit struct {
  const char* (*allocator_name)();
  void (*get_allocator)(int domain, Allocator* allocator);
  void (*set_allocator)(int domain, const Allocator* allocator);
  int (*is_finalizing)();
} api{};
constinit std::atomic<bool> was_finalizing = false;

/// Both domains have these functions, and differ in their contexts alone.
constinit Allocator pymalloc{};
/// What `-X dev` puts before each block, and around it in all.
constinit size_t guard_before = 0;
constinit size_t guard_bytes = 0;

constinit thread_local bool in_hook = false;
constinit thread_local const void* newest_block = nullptr;

uintptr_t slot_of(const void* block) { return address_of(block) - guard_before; }

/// Returns `block`, so that a hook can jump here and leave libunwind one frame less to pass.
[[gnu::noinline]] void* record(void* block, size_t slot_bytes, uintptr_t caller, uint8_t flags) {
  in_hook = true;
  recorder::record_allocation(Level::kObject, {slot_of(block), slot_bytes}, caller, flags);
  in_hook = false;
  return block;
}

[[gnu::always_inline]] inline void* observe_allocation(void* block, size_t bytes, uintptr_t caller,
                                                       uint8_t flags = 0) {
  bytes += guard_bytes;
  // pymalloc also leaves requests for no bytes to malloc.
  if (bytes - 1 >= kLargestSlot || block == nullptr) return block;
  bytes = align_up(bytes, kSlotStep);
  if (recorder::wants({slot_of(block), bytes})) [[unlikely]] {
    return record(block, bytes, caller, flags);
  }
  return block;
}

/// Always inlined into a hook, so that the stack starts in the interpreter.
[[gnu::always_inline]] inline void* observed(void* block, size_t bytes, uint8_t flags = 0) {
  newest_block = block;
  return observe_allocation(block, bytes, COWHERD_CALLER, flags);
}

bool is_tracked(const void* block) { return recorder::is_tracked(Level::kObject, slot_of(block)); }

void record_release(const void* block) {
  if (const bool is_finalizing = api.is_finalizing() != 0; is_finalizing != was_finalizing) {
    was_finalizing = is_finalizing;
    if (is_finalizing) announce_shutdown();
  }
  // `cowherd` knows the size, and needs only enough bytes that are sure to be readable.
  const uintptr_t slot = slot_of(block);
  const size_t bytes = std::min(kLargestSlot, align_up(slot + 1, 4 * kKiB) - slot);
  recorder::record_release(Level::kObject, {slot, bytes});
}

void* allocate(void* context, size_t bytes) {
  return observed(pymalloc.allocate(context, bytes), bytes);
}

void* allocate_zeroed(void* context, size_t count, size_t bytes) {
  return observed(pymalloc.allocate_zeroed(context, count, bytes), count * bytes);
}

void* resize(void* context, void* block, size_t bytes) {
  const bool was_tracked = is_tracked(block);
  if (was_tracked) record_release(block);
  const int64_t countdown = recorder::this_thread.bytes_until_sample;
  void* resized = pymalloc.resize(context, block, bytes);
  if (resized == nullptr && was_tracked) recorder::record_restored(Level::kObject, slot_of(block));
  // A block from malloc stays there however much it shrinks, and malloc has just counted it.
  if (recorder::this_thread.bytes_until_sample != countdown ||
      recorder::is_tracked(Level::kMalloc, slot_of(resized))) {
    newest_block = resized;
    return resized;
  }
  return observed(resized, bytes, resized == block ? kInPlace : 0);
}

[[gnu::noinline]] void release_tracked(void* context, void* block) {
  record_release(block);
  pymalloc.release(context, block);
}

void release(void* context, void* block) {
  if (is_tracked(block)) [[unlikely]] {
    return release_tracked(context, block);
  }
  pymalloc.release(context, block);
}

}  // namespace

bool bind_heap(Symbols symbols) {
  return (symbols.bind(api.is_finalizing, "Py_IsFinalizing") ||
          symbols.bind(api.is_finalizing, "_Py_IsFinalizing")) &&
         symbols.bind(api.allocator_name, "_PyMem_GetCurrentAllocatorName") &&
         symbols.bind(api.get_allocator, "PyMem_GetAllocator") &&
         symbols.bind(api.set_allocator, "PyMem_SetAllocator");
}

// The allocator has a name only while nobody has hooked it. So these hooks always lie directly on
// pymalloc, where whoever comes and goes above them, such as tracemalloc, leaves them in place.
bool hook_heap() {
  const char* name = api.allocator_name();
  if (name == nullptr) return pymalloc.allocate != nullptr;
  if (!std::string_view(name).starts_with("pymalloc")) return false;
  const bool is_guarded = std::string_view(name).ends_with("_debug");
  guard_before = is_guarded ? 16 : 0;
  guard_bytes = is_guarded ? 24 : 0;
  for (const int domain : {kMemoryDomain, kObjectDomain}) {
    api.get_allocator(domain, &pymalloc);
    const Allocator hooks{pymalloc.context, allocate, allocate_zeroed, resize, release};
    api.set_allocator(domain, &hooks);
  }
  return true;
}

bool is_in_heap_hook() { return in_hook; }

void observe_birth(void* block, size_t bytes, uintptr_t caller) {
  if (std::exchange(newest_block, nullptr) == block) return;
  if (is_tracked(block)) record_release(block);
  observe_allocation(block, bytes, caller);
}

}  // namespace cowherd::preload::adapters::python
