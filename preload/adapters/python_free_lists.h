// CPython keeps dead floats, tuples, lists and dicts for reuse, and tells its allocator nothing.
// Left at that, lasting objects would be charged to the lines of the temporaries before them.
#pragma once

#include "preload/adapters/adapters.h"

namespace cowherd::preload::adapters::python {

[[nodiscard]] bool bind_free_lists(Symbols symbols, int minor);

/// A collection or tracemalloc may undo this, so it is called at each sample. `thread` is the
/// caller's own PyThreadState.
void see_past_free_lists(const void* thread);

}  // namespace cowherd::preload::adapters::python
