// Starting the shim in a new program.
#pragma once

#include <link.h>

#include <cstdint>

namespace cowherd::preload {

/// The constructors of the program's libraries run before the shim's, so their first allocation
/// starts it. False while that would not be safe.
bool start_early(uintptr_t caller);

/// The library that the shim passes malloc calls on to.
[[nodiscard]] const link_map* malloc_library();

// The parts of starting that belong with the hooks.
void prepare_new_hooks();
void prepare_process_hooks();

}  // namespace cowherd::preload
