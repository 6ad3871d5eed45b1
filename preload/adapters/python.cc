// CPython. Objects of up to 512 bytes come from pymalloc's arenas, and are seen through its
// allocator hooks. Larger ones come from malloc, which sees them itself.

#include <cstdio>
#include <cstring>

#include "allocator/os/memory.h"
#include "preload/adapters/python_frames.h"

namespace cowherd::preload::adapters {
namespace python {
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
constexpr size_t kPoolBytes = 16 * kKiB;
constexpr size_t kPoolSizeClass = 36;

constinit struct {
  void* (*running_thread)();
  void* (*first_state_of_thread)();
  const char* (*allocator_name)();
  void (*get_allocator)(int domain, Allocator* allocator);
  void (*set_allocator)(int domain, const Allocator* allocator);
} api{};
constinit int minor_version = 0;

/// Both domains have these functions, and differ in their contexts alone.
constinit Allocator pymalloc{};
/// What `-X dev` puts before each block, and around it in all.
constinit size_t guard_before = 0;
constinit size_t guard_bytes = 0;

/// Set while a hook that is only ever called with the interpreter's lock takes a sample.
constinit thread_local bool holds_lock = false;

uintptr_t slot_of(const void* block) { return address_of(block) - guard_before; }

[[gnu::noinline]] void record(recorder::Block slot, uintptr_t caller, uint8_t flags) {
  holds_lock = true;
  recorder::record_allocation(Level::kObject, slot, caller, flags);
  holds_lock = false;
}

[[gnu::always_inline]] inline void* observed(void* block, size_t bytes, uint8_t flags = 0) {
  bytes += guard_bytes;
  // pymalloc also leaves requests for no bytes to malloc.
  if (bytes - 1 >= kLargestSlot || block == nullptr) return block;
  const recorder::Block slot{slot_of(block), align_up(bytes, kSlotStep)};
  if (recorder::wants(slot)) [[unlikely]] {
    record(slot, COWHERD_CALLER, flags);
  }
  return block;
}

/// Returns whether the block was a recorded one.
[[gnu::always_inline]] inline bool observe_release(const void* block) {
  const uintptr_t slot = slot_of(block);
  if (!recorder::is_tracked(Level::kObject, slot)) [[likely]] {
    return false;
  }
  const auto* pool = reinterpret_cast<const void*>(align_down(slot, kPoolBytes));
  const size_t bytes = (field_at<uint32_t>(pool, kPoolSizeClass) + size_t{1}) * kSlotStep;
  recorder::record_release(Level::kObject, {slot, bytes <= kLargestSlot ? bytes : 0});
  return true;
}

void* allocate(void* context, size_t bytes) {
  return observed(pymalloc.allocate(context, bytes), bytes);
}

void* allocate_zeroed(void* context, size_t count, size_t bytes) {
  return observed(pymalloc.allocate_zeroed(context, count, bytes), count * bytes);
}

void* resize(void* context, void* block, size_t bytes) {
  const bool was_tracked = observe_release(block);
  const int64_t countdown = recorder::this_thread.bytes_until_sample;
  void* resized = pymalloc.resize(context, block, bytes);
  if (resized == nullptr && was_tracked) recorder::record_restored(Level::kObject, slot_of(block));
  // A block from malloc stays there however much it shrinks, and malloc has just counted it.
  if (recorder::this_thread.bytes_until_sample != countdown ||
      recorder::is_tracked(Level::kMalloc, slot_of(resized))) {
    return resized;
  }
  return observed(resized, bytes, resized == block ? kInPlace : 0);
}

void release(void* context, void* block) {
  observe_release(block);
  pymalloc.release(context, block);
}

/// The allocator has a name only while nobody has hooked it. So these hooks always lie directly on
/// pymalloc, where whoever comes and goes above them, such as tracemalloc, leaves them in place.
void hook_pymalloc_if_bare() {
  const char* name = api.allocator_name();
  if (name == nullptr || !std::string_view(name).starts_with("pymalloc")) return;
  const bool is_guarded = std::string_view(name).ends_with("_debug");
  guard_before = is_guarded ? 16 : 0;
  guard_bytes = is_guarded ? 24 : 0;
  for (const int domain : {kMemoryDomain, kObjectDomain}) {
    api.get_allocator(domain, &pymalloc);
    const Allocator hooks{pymalloc.context, allocate, allocate_zeroed, resize, release};
    api.set_allocator(domain, &hooks);
  }
}

/// Null unless this thread holds the interpreter's lock.
void* own_thread_state() {
  void* running = api.running_thread();
  if (running == nullptr || minor_version > 11 || holds_lock) return running;
  // Until 3.12 it is that of whichever thread has the lock.
  return running == api.first_state_of_thread() ? running : nullptr;
}

void walk(SourceStack& stack) {
  const void* thread = own_thread_state();
  if (thread == nullptr) return;
  hook_pymalloc_if_bare();
  add_frames(thread, stack);
}

Finding find(Symbols symbols) {
  const char* (*version)() = nullptr;
  int major = 0;
  int patch = 0;
  if (!symbols.bind(version, "Py_GetVersion") ||
      std::sscanf(version(), "%d.%d.%d", &major, &minor_version, &patch) != 3) {
    return Finding::kAbsent;
  }
  say(Kind::kRuntime, "python %d.%d.%d", major, minor_version, patch);
  // 3.11.0 takes a frame apart while it is still on the stack.
  if (major == 3 && (minor_version != 11 || patch != 0) && bind_frames(symbols, minor_version) &&
      (symbols.bind(api.running_thread, "PyThreadState_GetUnchecked") ||
       symbols.bind(api.running_thread, "_PyThreadState_UncheckedGet")) &&
      symbols.bind(api.first_state_of_thread, "PyGILState_GetThisThreadState") &&
      symbols.bind(api.allocator_name, "_PyMem_GetCurrentAllocatorName") &&
      symbols.bind(api.get_allocator, "PyMem_GetAllocator") &&
      symbols.bind(api.set_allocator, "PyMem_SetAllocator")) {
    return Finding::kSupported;
  }
  say(Kind::kNote,
      "sites in this Python %d.%d.%d are native stacks: source lines need CPython 3.11.1 to 3.15, "
      "built with the GIL",
      major, minor_version, patch);
  return Finding::kUnsupported;
}

}  // namespace
}  // namespace python

constinit const Interpreter kPython{"libpython", python::find, python::walk};

}  // namespace cowherd::preload::adapters
