// Native stacks from libunwind, made safe to use inside any program.
//
// Left alone, libunwind would take over the program's exception handling, read and write a pipe
// whose numbers the program may have reused, and wait for the loader's lock in a child whose
// parent held it. So it is opened privately, and its imports are rebound to the shim's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace cowherd::preload::unwinder {

/// False if libunwind is missing. Stacks are then one frame deep, as they are before this call.
bool load();

/// Room for the shim's own frames, which backtrace() finds and then drops.
inline constexpr size_t kOwnFrames = 8;

/// Return addresses from `caller` outwards, in a part of `buffer`. It takes no lock of the
/// program's, and never allocates.
std::span<uintptr_t> backtrace(std::span<uintptr_t> buffer, uintptr_t caller);

/// libunwind has locks of its own, which no thread may hold at a fork.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

/// libunwind never forgets the frame layouts that it has learnt, and would apply them to whatever
/// is loaded at their addresses next. So after dlclose such addresses are kept empty.
void retire_unloaded_code();

}  // namespace cowherd::preload::unwinder
