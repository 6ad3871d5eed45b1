// Names for the libraries that serve malloc.
#pragma once

#include <string>

namespace cowherd::recording {

/// `glibc`, `jemalloc`, `mimalloc`, `tcmalloc` or `cowherd`, or else the path itself.
[[nodiscard]] std::string malloc_name(const std::string& path);

}  // namespace cowherd::recording
