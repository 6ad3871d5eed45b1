// Which parts of which stacks a stopped thread has in use.
#pragma once

#include "collector/boehm/static_roots.h"
#include "collector/boehm/thread.h"

namespace cowherd::gc::boehm {

/// The stack that the calling thread was started on. Ends the process if it cannot be found.
[[nodiscard]] StackBounds find_own_stack();

/// Returns the bytes scanned.
size_t visit_stack(const Thread& thread, const Space& space, const StaticRoots& roots,
                   Visitor& visitor);

}  // namespace cowherd::gc::boehm
