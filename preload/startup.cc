#include "preload/startup.h"

#include <sys/auxv.h>

#include <atomic>

#include "allocator/os/keep_errno.h"
#include "allocator/os/memory.h"
#include "preload/adapters/adapters.h"
#include "preload/channel.h"
#include "preload/malloc_hooks.h"
#include "preload/recorder.h"
#include "preload/unwinder.h"

namespace cowherd::preload {
namespace {

enum class Phase { kNew, kJoining, kJoined, kStarting, kStarted };

constinit std::atomic<Phase> phase = Phase::kNew;
constinit const link_map* malloc_owner = nullptr;
constinit std::optional<Settings> run_settings;

bool advance(Phase from, Phase to) {
  return phase == from && phase.compare_exchange_strong(from, to);
}

void join_run(const Settings& settings) {
  uint8_t flags = reaches_shim("malloc") ? 0 : kOwnMalloc;
  if (settings.track_blocks && !unwinder::load()) flags |= kNoUnwinder;
  channel::send(
      {.kind = Kind::kStarted, .flags = flags, .address = address_of(next_malloc.address)});
  if (settings.track_blocks && settings.use_adapters) adapters::start();
}

[[gnu::constructor, gnu::noinline]] void start() {
  start_recording();
  if (!advance(Phase::kJoined, Phase::kStarting)) return;
  const recorder::Pause pause;
  const os::KeepErrno keep;
  prepare_new_hooks();
  prepare_process_hooks();
  if (run_settings) join_run(*run_settings);
  // The program must not find an error of ours there. The second call frees the message.
  dlerror();
  dlerror();
  phase = Phase::kStarted;
}

[[gnu::noinline]] void start_unless_risky(uintptr_t caller) {
  // libc, the loader and an allocator may be holding locks that starting needs.
  const recorder::Pause pause;
  const link_map* from = object_at(caller);
  if (from != nullptr && from != object_of(&getauxval) && from != object_at(getauxval(AT_BASE)) &&
      from != malloc_owner && reaches_shim("malloc")) {
    start();
  }
}

}  // namespace

[[gnu::noinline]] bool start_recording() {
  if (environ != nullptr && advance(Phase::kNew, Phase::kJoining)) {
    find_next(Linkage::kC);
    malloc_owner = object_of(next_malloc.address);
    run_settings = channel::open();
    if (run_settings) recorder::start(*run_settings);
    phase = Phase::kJoined;
  }
  return phase >= Phase::kJoined;
}

void start_if_safe(uintptr_t caller) {
  if (phase == Phase::kJoined) start_unless_risky(caller);
}

const link_map* malloc_library() { return malloc_owner; }

}  // namespace cowherd::preload
