#include "collector/boehm/stacks.h"

#include <fcntl.h>
#include <unistd.h>

#include "allocator/os/descriptor.h"
#include "allocator/os/fatal.h"

extern "C" void* __libc_stack_end;

namespace cowherd::gc::boehm {
namespace {

/// The kernel maps nothing this near the main stack. One that is deeper is found by its mapping.
constexpr size_t kMainStackBytes = 100 * kMiB;
/// The mapping of a stack that nobody has described may have merged with others.
constexpr size_t kDeepestUnknownStack = 8 * kMiB;

/// Reads /proc/self/maps with neither malloc nor stdio, which a stopped thread may be inside.
StackBounds mapping_around(uintptr_t address) {
  const os::Descriptor maps(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  uintptr_t bounds[2] = {};
  size_t field = 0;
  char text[512];
  for (ssize_t count = 0; (count = read(maps.get(), text, sizeof text)) > 0;) {
    for (const char letter : std::span(text, count)) {
      if (letter == '\n') {
        if (address < bounds[1]) return {bounds[0], bounds[1]};
        bounds[0] = bounds[1] = field = 0;
      } else if (letter == '-' || letter == ' ') {
        ++field;
      } else if (field < 2) {
        bounds[field] = 16 * bounds[field] + (letter <= '9' ? letter - '0' : letter - 'a' + 10);
      }
    }
  }
  os::fatal("a thread has switched stacks, and /proc/self/maps cannot be read to find them");
}

size_t visit_range(Visitor& visitor, uintptr_t begin, uintptr_t end) {
  visitor.visit_conservatively(align_up(begin, kWordBytes), align_down(end, kWordBytes));
  return end - begin;
}

}  // namespace

StackBounds find_own_stack() {
  // For the main thread, pthread_getattr_np would need /proc, and take long.
  const uintptr_t end = address_of(__libc_stack_end);
  StackBounds stack{end - kMainStackBytes, end};
  if (!stack.holds(address_of(&stack)) && !find_stack(stack)) {
    os::fatal("a thread's stack cannot be found");
  }
  return stack;
}

size_t visit_stack(const Thread& thread, const Space& space, const StaticRoots& roots,
                   Visitor& visitor) {
  const uintptr_t top = thread.stack_pointer;
  const uintptr_t end = address_of(*thread.stack_end);
  if (top < end && thread.own_stack.holds(top) == thread.own_stack.holds(end - 1)) {
    return visit_range(visitor, top, end);
  }
  // It runs a coroutine or a signal handler on another stack, and has not said so. How much of the
  // stack that it left is in use, nothing tells.
  size_t bytes = visit_range(
      visitor, std::max(mapping_around(thread.own_stack.end - 1).lowest, thread.own_stack.lowest),
      thread.own_stack.end);
  if (const Slot object = space.slot_at(top)) {
    visitor.visit_word_conservatively(top);
    bytes += visit_range(visitor, top, object.address() + object.block->slot_size);
  } else if (const uintptr_t root_end = roots.end_of(top)) {
    bytes += visit_range(visitor, top, root_end);  // Here pointers into objects count too.
  } else {
    const uintptr_t last = mapping_around(top).end;
    const bool grown = last >= thread.own_stack.end && top < thread.own_stack.lowest;
    bytes += visit_range(visitor, top, grown ? last : std::min(last, top + kDeepestUnknownStack));
  }
  return bytes;
}

}  // namespace cowherd::gc::boehm
