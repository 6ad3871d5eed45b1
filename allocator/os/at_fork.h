// Fork handlers for a library whose locks the program's own handlers may need.
#pragma once

#include <pthread.h>

#include <cstdlib>

namespace cowherd::os {

/// Handlers that are registered later run outside these, so call it from a constructor. A malloc
/// registers its own at its first call, and they must run inside these, which may wait for it.
[[nodiscard]] inline bool at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  void* volatile block = std::malloc(1);
  std::free(block);
  return pthread_atfork(before, in_parent, in_child) == 0;
}

}  // namespace cowherd::os
