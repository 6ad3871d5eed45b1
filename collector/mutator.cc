#include "collector/mutator.h"

#include <span>

#include "collector/watch.h"

// Null unless the program was built with AddressSanitizer.
extern "C" {
[[gnu::weak]] COW_API void* __asan_get_current_fake_stack();
[[gnu::weak]] COW_API void* __asan_addr_is_in_fake_stack(void* stack, void* address, void** begin,
                                                         void** end);
}

namespace cowherd::gc {

Mutator*& attachments_of_this_thread() {
  static thread_local Mutator* first = nullptr;
  return first;
}

Mutator::Mutator(Heap& its_heap, bool one_at_a_time) : Runs(one_at_a_time), heap(its_heap) {
  if (__asan_get_current_fake_stack != nullptr) sanitizer_stack = __asan_get_current_fake_stack();
}

void Mutator::remember_far_stores() {
  const std::span fields(far_stores_.data(), far_count_);
  for (void** field : fields) __builtin_prefetch(&watch::bits_of(address_of(field)), 1);
  for (void** field : fields) {
    if (cow_is_watched(field)) watch::remember(address_of(field));
  }
  COW_KEEP_ORDER();
  far_count_ = 0;
}

void Mutator::visit_stack(Visitor& visitor) const {
  if (stack_pointer < stack.lowest || stack_pointer >= stack.end) {
    os::fatal("a thread is running on a stack that it has not given to cow_thread_set_stack");
  }
  visitor.visit_conservatively(stack_pointer, stack.end);
  if (sanitizer_stack == nullptr) return;
  for (uintptr_t at = stack_pointer; at < stack.end; at += kWordBytes) {
    void* begin = nullptr;
    void* end = nullptr;
    if (__asan_addr_is_in_fake_stack(sanitizer_stack, field_at(load_unchecked(at)), &begin, &end)) {
      visitor.visit_conservatively(address_of(begin), address_of(end));
    }
  }
}

}  // namespace cowherd::gc
