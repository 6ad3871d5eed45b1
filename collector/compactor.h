// Compaction: moving the objects of sparse blocks into the holes of dense ones.
#pragma once

#include "collector/roots.h"
#include "collector/space.h"

namespace cowherd::gc {

/// To be called after a major collection that pinned blocks, once all is swept and while the
/// heap's threads are still stopped. It moves nothing into or out of a shared page, stores only the
/// references that changed, and unpins every block. Returns how many objects moved.
size_t compact(Space& space, RootSource roots, bool move_all);

}  // namespace cowherd::gc
