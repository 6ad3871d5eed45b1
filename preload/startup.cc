#include "preload/startup.h"

#include <sys/auxv.h>

#include <atomic>

#include "allocator/os/keep_errno.h"
#include "allocator/os/memory.h"
#include "preload/channel.h"
#include "preload/malloc_hooks.h"
#include "preload/recorder.h"
#include "preload/unwinder.h"

namespace cowherd::preload {
namespace {

enum class Phase { kNew, kStarting, kStarted };

constinit std::atomic<Phase> phase = Phase::kNew;
constinit const link_map* malloc_owner = nullptr;

void join_run() {
  const std::optional<Settings> settings = channel::open();
  if (!settings) return;
  uint8_t flags = reaches_shim("malloc") ? 0 : kOwnMalloc;
  if (settings->track_blocks && !unwinder::load()) flags |= kNoUnwinder;
  recorder::start(*settings);
  channel::send(
      {.kind = Kind::kStarted, .flags = flags, .address = address_of(next_malloc.address)});
}

[[gnu::constructor]] void start() {
  if (Phase expected = Phase::kNew; !phase.compare_exchange_strong(expected, Phase::kStarting)) {
    return;
  }
  const recorder::Pause pause;
  const os::KeepErrno keep;
  find_next(Linkage::kC);
  malloc_owner = object_of(next_malloc.address);
  prepare_new_hooks();
  prepare_process_hooks();
  join_run();
  // The program must not find an error of ours there. The second call frees the message.
  dlerror();
  dlerror();
  phase = Phase::kStarted;
}

}  // namespace

bool start_early(uintptr_t caller) {
  if (phase == Phase::kNew && environ != nullptr) {
    // libc, the loader and an allocator may be holding locks that starting needs.
    const recorder::Pause pause;
    const link_map* from = object_at(caller);
    if (from != nullptr && from != object_of(&getauxval) && from != object_at(getauxval(AT_BASE)) &&
        from != object_of(next_malloc.address) && reaches_shim("malloc")) {
      start();
    }
  }
  return phase == Phase::kStarted;
}

const link_map* malloc_library() { return malloc_owner; }

}  // namespace cowherd::preload
