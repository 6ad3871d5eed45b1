// The program's own malloc, observed. The C and the C++ entry points both come down to these.
#pragma once

#include <malloc.h>

#include <cstdlib>

#include "allocator/os/memory.h"
#include "preload/next.h"
#include "preload/recorder.h"

namespace cowherd::preload {

extern Next<void*(size_t)> next_malloc;
extern Next<void(void*)> next_free;
extern Next<int(void**, size_t, size_t)> next_posix_memalign;

/// Always inlined into a hook, so that the stack starts at the hook's caller.
[[gnu::always_inline]] inline void* observed(void* block, size_t size, uint8_t flags = 0) {
  if (recorder::wants({address_of(block), size})) [[unlikely]] {
    return recorder::record_allocation(Level::kMalloc, {address_of(block), size}, COWHERD_CALLER,
                                       flags);
  }
  return block;
}

void free_tracked(void* block);

[[gnu::always_inline]] inline void observed_free(void* block) {
  if (recorder::is_tracked(Level::kMalloc, address_of(block))) [[unlikely]] {
    return free_tracked(block);
  }
  next_free(block);
}

}  // namespace cowherd::preload
