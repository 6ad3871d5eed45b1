// CPython's small objects. They come from pymalloc's arenas, and are seen through its allocator
// hooks. Those over 512 bytes come from malloc, which sees them itself.
#pragma once

#include "preload/adapters/adapters.h"

namespace cowherd::preload::adapters::python {

[[nodiscard]] bool bind_heap(Symbols symbols);

/// Hooks pymalloc unless it is hooked, and returns whether it ever was. Needs the GIL.
bool hook_heap();

/// Whether this thread is inside one of the hooks, and so is known to hold the GIL.
[[nodiscard]] bool is_in_heap_hook();

/// For a new object, which may be in the block of a dead one that never went back to pymalloc.
void observe_birth(void* block, size_t bytes, uintptr_t caller);

}  // namespace cowherd::preload::adapters::python
