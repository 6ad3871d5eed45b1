#include "collector/boehm/sizing.h"

#include <fcntl.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "allocator/os/descriptor.h"
#include "collector/boehm/interface.h"

namespace cowherd::gc::boehm {
namespace {

constexpr size_t kMostRoomForFree = 32 * kMiB;
constexpr size_t kUnnoticedShare = 10;
constexpr size_t kShrinkingShare = 16;

/// The process's resident memory, or zero if that cannot be read.
size_t resident_bytes() {
  const os::Descriptor file(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  char text[64] = {};
  if (read(file.get(), text, sizeof text - 1) <= 0) return 0;
  char* resident = std::strchr(text, ' ');
  return resident != nullptr ? std::strtoul(resident, nullptr, 10) * os::page_size() : 0;
}

}  // namespace

Effort measure_effort(const Space& space, size_t root_bytes) {
  Effort effort{.root_bytes = root_bytes};
  space.for_each_block([&](const Block& block) {
    (block.scan_operand != 0 ? effort.scanned_bytes : effort.atomic_bytes) +=
        block.used * block.slot_size;
  });
  return effort;
}

size_t room_after(const Effort& effort, size_t capacity) {
  // In proportion to the work, as libgc documents it.
  const size_t work = 2 * effort.scanned_bytes + effort.atomic_bytes / 4 + effort.root_bytes;
  const size_t earned = work / std::max<size_t>(GC_free_space_divisor, 1);
  // A small heap in a large process is spared most of its collections by room that nobody notices.
  const size_t unnoticed = std::min(resident_bytes() / kUnnoticedShare, kMostRoomForFree);
  // Memory that the heap has had is given up by degrees, since what is live often swings back.
  const size_t live = effort.scanned_bytes + effort.atomic_bytes;
  const size_t kept = capacity - capacity / kShrinkingShare;
  return std::max(earned + unnoticed, kept - std::min(kept, live));
}

// A process's first extra thread also makes its malloc and stdio take locks from then on.
bool is_worth_sharing(const Effort& effort, bool threads_expected) {
  const bool first_thread = !threads_expected && __libc_single_threaded != 0;
  return effort.scanned_bytes + effort.root_bytes >= (first_thread ? 16 : 1) * kMiB;
}

}  // namespace cowherd::gc::boehm
