// The faults of the program that end it, each under its name.
#pragma once

#include "allocator/os/fatal.h"

namespace cowherd::dropin::misuse {

[[noreturn, gnu::cold]] inline void freed_twice(const void* block) {
  os::fatal("double free of %p", block);
}

[[noreturn, gnu::cold]] inline void inside_block(const void* block) {
  os::fatal("invalid pointer %p: it is not the start of its block", block);
}

[[noreturn, gnu::cold]] inline void not_allocated(const void* block) {
  os::fatal("invalid pointer %p: it did not come from malloc, or this is a double free", block);
}

}  // namespace cowherd::dropin::misuse
