// Checks on the embedder. Each aborts with a message that names the type and the field.
#pragma once

#include "collector/roots.h"
#include "collector/space.h"

namespace cowherd::gc {

/// Between collections, with all swept: no reference dangles, and every one to a younger object
/// went through the barrier.
void verify_references(const Space& space, RootSource roots);

/// After marking: no word of an object that stays, declared as a reference or not, holds the
/// address of one that is about to be freed.
void verify_verdict(const Space& space, Verdict verdict);

}  // namespace cowherd::gc
