// The types, constants and variables of libgc's binary interface.
#pragma once

#include <cstddef>
#include <cstdint>

#define GC_EXPORT extern "C" [[gnu::visibility("default")]]

namespace cowherd::gc::boehm {

/// Objects are aligned to this, and their sizes rounded up to it.
inline constexpr size_t kGranule = 16;

enum Result : int { kSuccess, kDuplicate, kNoMemory, kUnimplemented, kNotFound };

struct StackBase {
  void* end;
};

using Callback = void (*)();
using Function = void* (*)(void* data);
using OutOfMemoryFunction = void* (*)(size_t bytes);
using WarningFunction = void (*)(const char* format, uintptr_t argument);
using FinalizerFunction = void (*)(void* object, void* data);
/// The two middle arguments stand for libgc's mark stack, which is opaque to the procedure.
using MarkProcedure = void* (*)(void* object, void* stack, void* limit, uintptr_t environment);

}  // namespace cowherd::gc::boehm

// Programs write these directly, and may hold the only copies, so they are read afresh each time.
GC_EXPORT int GC_all_interior_pointers;
GC_EXPORT int GC_dont_gc;
GC_EXPORT int GC_finalize_on_demand;
GC_EXPORT cowherd::gc::boehm::Callback GC_finalizer_notifier;
GC_EXPORT uintptr_t GC_free_space_divisor;
GC_EXPORT uintptr_t GC_gc_no;
GC_EXPORT void* GC_greatest_plausible_heap_addr;
GC_EXPORT int GC_java_finalization;
GC_EXPORT void* GC_least_plausible_heap_addr;
GC_EXPORT int GC_no_dls;
GC_EXPORT cowherd::gc::boehm::OutOfMemoryFunction GC_oom_fn;
GC_EXPORT cowherd::gc::boehm::Callback GC_push_other_roots;
GC_EXPORT char* GC_stackbottom;

// The functions that the library itself calls.
GC_EXPORT void GC_free(void* object);
GC_EXPORT void* GC_malloc_uncollectable(size_t bytes);
GC_EXPORT void GC_set_all_interior_pointers(int on);
