// Starting the shim in a new program.
#pragma once

#include <link.h>

#include <cstdint>

namespace cowherd::preload {

// The constructors of the program's libraries run before the shim's, so the hooks start it.

/// Opens the channel, which is safe inside any hook. False until libc has an environment.
bool start_recording();
/// The rest, which loads libraries. It waits for an allocation from a harmless `caller`.
void start_if_safe(uintptr_t caller);

/// The library that the shim passes malloc calls on to.
[[nodiscard]] const link_map* malloc_library();

// The parts of starting that belong with the hooks.
void prepare_new_hooks();
void prepare_process_hooks();

}  // namespace cowherd::preload
