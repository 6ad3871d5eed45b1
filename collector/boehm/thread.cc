#include "collector/boehm/thread.h"

#include <csignal>

#include "collector/boehm/world.h"

namespace cowherd::gc::boehm {

constinit thread_local Thread* this_thread = nullptr;

void* Supply::take(Kind kind, SizeClass size_class) {
  if (kind >= kPlainKinds || freed_[kind][size_class] == nullptr) {
    return allocate(type_of(kind), size_class);
  }
  void* object = freed_[kind][size_class];
  freed_[kind][size_class] = field_at(load(object));
  COW_KEEP_ORDER();
  if (kind == kNormal || kind == kUncollectable) std::memset(object, 0, slot_size_of(size_class));
  return object;
}

void Supply::retire(Space& space, MappedVector<uintptr_t>& freed) {
  Runs::retire(space);
  for (auto& lists : freed_) {
    for (void*& first : lists) {
      for (; first != nullptr; first = field_at(load(first))) freed.push(address_of(first));
    }
  }
}

void* Thread::stop_now(void* result) {
  stop_put_off.store(false, std::memory_order_relaxed);
  raise(World::signal_number);
  return result;
}

}  // namespace cowherd::gc::boehm
