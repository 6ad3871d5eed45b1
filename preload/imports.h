// Changes what one loaded library calls, and leaves the rest of the process as it is.
#pragma once

#include <link.h>

namespace cowherd::preload {

/// Points the library's imports of `name` at `replacement`. False if it has none. The library
/// must have been opened with RTLD_NOW.
bool rebind_import(const link_map& library, const char* name, void* replacement);

}  // namespace cowherd::preload
