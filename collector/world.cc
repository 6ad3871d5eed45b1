#include "collector/world.h"

#include "collector/heap.h"
#include "collector/spin.h"

namespace cowherd::gc {

void World::add(Mutator& mutator) {
  wait_to_join(mutator);
  mutator.ask_to_stop(stopping_);
  mutator.next_of_heap = std::exchange(first_, &mutator);
  ++size_;
  ++running_;
}

void World::remove(Mutator& mutator) {
  Mutator** link = &first_;
  while (*link != &mutator) link = &(*link)->next_of_heap;
  *link = mutator.next_of_heap;
  --size_;
  if (!mutator.stopped() && --running_ == 0) all_stopped_.notify_all();
}

void World::leave(Mutator& self, uintptr_t stack_pointer) {
  if (self.stopped()) os::fatal("a thread used its heap from within cow_blocking");
  if (!pthread_equal(self.thread, pthread_self())) {
    os::fatal("a cow_thread was used by another thread than the one that attached");
  }
  self.stack_pointer = stack_pointer;
  if (--running_ == 0 && stopping_) all_stopped_.notify_all();
}

void World::leave_unlocked(Mutator& self, uintptr_t stack_pointer) {
  const os::Locked locked(lock_);
  leave(self, stack_pointer);
}

void World::rejoin(Mutator& self) {
  self.stack_pointer = 0;
  ++running_;
}

void World::leave_other_heaps(const Mutator& self, uintptr_t stack_pointer) {
  for (Mutator* each = attachments_of_this_thread(); each != nullptr; each = each->next_of_thread) {
    if (each != &self && !each->stopped()) each->heap.world().leave_unlocked(*each, stack_pointer);
  }
}

// The lock is free unless a pause has really begun. If one has only been asked for, it waits for
// this thread's next safepoint.
void World::rejoin_other_heaps(uintptr_t stack_pointer) {
  for (Mutator* each = attachments_of_this_thread(); each != nullptr; each = each->next_of_thread) {
    if (each->stack_pointer != stack_pointer) continue;
    const os::Locked locked(each->heap.world().lock_);
    each->heap.world().rejoin(*each);
  }
}

void World::wait_until_resumed() {
  while (stopping_) resumed_.wait(lock_);
}

// A thread that is running in another heap must not wait here, since that heap may be waiting for
// it. It goes on instead, and a pause that has been asked for waits for its next safepoint.
void World::wait_to_join(const Mutator& self) {
  for (Mutator* each = attachments_of_this_thread(); each != nullptr; each = each->next_of_thread) {
    if (each != &self && !each->stopped()) return;
  }
  wait_until_resumed();
}

void World::stop_others() {
  stopping_ = true;
  for (Mutator* each = first_; each != nullptr; each = each->next_of_heap) each->ask_to_stop(true);
  if (running_ != 0) spin_unlocked(lock_, [&] { return running_ == 0; });
  while (running_ != 0) all_stopped_.wait(lock_);
}

void World::resume_others() {
  stopping_ = false;
  for (Mutator* each = first_; each != nullptr; each = each->next_of_heap) each->ask_to_stop(false);
  resumed_.notify_all();
}

void World::after_fork_in_child() {
  all_stopped_.forget_waiters();
  resumed_.forget_waiters();
  resume_others();
}

}  // namespace cowherd::gc
