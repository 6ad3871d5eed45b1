// The process's heap: its arenas, which thread uses which, and what a fork does to them.
//
// Locks are taken in this order: the heap's, the arenas' by index, the mapped blocks'. Only a fork
// holds two arenas' at once.
#pragma once

#include "allocator/malloc/mapped_blocks.h"
#include "allocator/malloc/thread_cache.h"

namespace cowherd::dropin {

/// Never null: a thread that has no cache points at one that refuses everything.
[[gnu::visibility("hidden"),
  gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadCache* this_cache;

namespace heap {

/// Sets the heap up if this is its first use. False when there is no memory for that.
[[nodiscard]] bool ready();

// These need a heap that is ready, and give null when out of memory.
[[nodiscard]] void* take_slot(SizeClass size_class);
[[nodiscard]] void* take_large(const LargeRequest& request);
[[nodiscard]] MappedBlocks& mapped_blocks();

/// For a slot that this thread's cache refused.
void release_slot(Tag tag, void* block);
void release_large(ArenaSpan& span);

/// Empties this thread's cache, and gives back every OS page that holds no block. False if
/// there can be none.
bool trim();
[[nodiscard]] Usage usage();
/// Aborts if an invariant is broken.
void verify();

}  // namespace heap
}  // namespace cowherd::dropin
