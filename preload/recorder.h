// The two samplers. Every allocator reports here: malloc through its hooks, and an interpreter's
// or a collector's through an adapter.
//
// The byte sampler draws a random byte in every so many, and records its block with a stack. The
// page sampler records every block that overlaps a selected page. Both decide inline.
#pragma once

#include <cstddef>
#include <cstdint>

#include "preload/address_set.h"
#include "preload/records.h"

namespace cowherd::preload {

class SourceStack;

namespace recorder {

struct ThreadState {
  int64_t bytes_until_sample;  ///< Starts at 0, so that a thread's first block takes the slow path.
  int64_t bytes_until_boost;   ///< Counts the bytes on selected pages alone.
  uint64_t random;
  bool paused;
};

extern constinit thread_local ThreadState this_thread;
extern constinit int page_shift;
extern constinit AddressSet tracked[kLevels];

/// While one exists, this thread's allocations are not recorded.
class [[nodiscard]] Pause {
 public:
  Pause() { this_thread.paused = true; }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { this_thread.paused = was_paused_; }

 private:
  bool was_paused_ = this_thread.paused;
};

struct Block {
  uintptr_t address;
  size_t size;
};

void start(const Settings& settings);
void before_fork();
void after_fork_in_child();

/// Counts a new block. If this is true the caller must go on to record_allocation().
[[gnu::always_inline]] inline bool wants(Block block) {
  const uint64_t page = block.address >> page_shift;
  return (this_thread.bytes_until_sample -= static_cast<int64_t>(block.size)) <= 0 ||
         is_selected(page) || page != (block.address + block.size) >> page_shift;
}

/// The stack starts at `caller`, a return address. `type` names the type of an object.
/// Returns the block, so that a hook can jump here and leave libunwind one frame less to pass.
void* record_allocation(Level level, Block block, uintptr_t caller, uint8_t flags = 0,
                        const char* type = nullptr);

/// For an object of a stream that has its own countdown to the next sample. That starts at 0.
void record_in_stream(int64_t& countdown, Block object, uintptr_t caller, const char* type);

inline const AddressSet& recorded_objects() { return tracked[static_cast<size_t>(Level::kObject)]; }

/// If this is true the caller must go on to record_release() or record_move().
[[gnu::always_inline]] inline bool is_tracked(Level level, uintptr_t address) {
  return tracked[static_cast<size_t>(level)].contains(address);
}

/// Comes before the block is reused or overwritten. Its size may be rounded up, as long as that
/// many bytes can be read; 0 means that its contents are gone already.
void record_release(Level level, Block block);

/// Takes back the release of a block that could not be resized.
void record_restored(Level level, uintptr_t address);

/// For every block that moves, tracked or not, once its bytes are at `destination`.
void record_move(Level level, Block from, uintptr_t destination);

[[nodiscard]] bool overlaps_selected_page(Block block);
/// For a block on a selected page whose coming was not seen. It may be known already.
void record_present(Level level, Block block);

/// Comes before memory is freed or unmapped. Once that adds up, the process may be leaving
/// its peak, as an interpreter does when it takes its heap apart before it exits.
void before_giving_back(size_t bytes);

/// Comes after free() of a large block, whose pages malloc may have given back behind the hooks.
void record_if_discarded(Block block);

void record_mapping(Block range, MappingOwner owner, uintptr_t caller);

/// From now on every stack also gets what `walk` adds. It runs inside malloc and mmap on any
/// thread, so it must find out for itself whether its runtime can be looked at.
using SourceWalker = void (*)(SourceStack&);
void set_source_walker(SourceWalker walk);

}  // namespace recorder
}  // namespace cowherd::preload
