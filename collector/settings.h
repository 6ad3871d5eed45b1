// A heap's settings: each from its option field, else from the environment, else the default.
#pragma once

#include <cowherd/gc.h>

#include <optional>

namespace cowherd::gc {

/// No switch is COW_DEFAULT, and only a field whose default is "none" is zero.
using Settings = cow_heap_options;

/// Sets the last error, which names the setting, when a value is bad. `options` may be null.
[[nodiscard]] std::optional<Settings> read_settings(const cow_heap_options* options);

}  // namespace cowherd::gc
