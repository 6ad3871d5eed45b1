// Reads CPython's call stack out of its structures. Its own functions for that would make frame
// objects and take references, and so write to the very pages that are being measured.
#pragma once

#include "preload/adapters/adapters.h"

namespace cowherd::preload::adapters::python {

/// Where every object has its type, and a variable-sized one its length.
inline constexpr size_t kTypeOffset = 8;
inline constexpr size_t kLengthOffset = 16;
/// Where a type has the size of its objects.
inline constexpr size_t kBasicSizeOffset = 32;

/// False unless this is a build of CPython 3.`minor` whose structures are known.
[[nodiscard]] bool bind_frames(Symbols symbols, int minor);

/// `thread` is the caller's own PyThreadState.
void add_frames(const void* thread, SourceStack& stack);

}  // namespace cowherd::preload::adapters::python
