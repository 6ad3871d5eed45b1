#include "collector/boehm/world.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "allocator/os/fatal.h"
#include "allocator/os/keep_errno.h"
#include "collector/profiling.h"

namespace cowherd::gc::boehm {
namespace {

// Futexes, since a signal handler may use no mutex.
constinit std::atomic<uint32_t> yet_to_stop = 0;
constinit std::atomic<uint32_t> resumptions = 0;

void wait_while(std::atomic<uint32_t>& word, uint32_t value) {
  while (word.load() == value) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void wake(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

// The kernel has saved every register above this frame.
void on_signal(int number) {
  Thread* self = this_thread;
  if (self == nullptr || !self->stop_wanted.load()) return;
  if (self->allocating.load()) return self->stop_put_off.store(true);
  if (profiling::puts_off(number)) return;
  const os::KeepErrno keep;
  self->stop_wanted.store(false);
  self->stack_pointer = address_of(__builtin_frame_address(0));
  const uint32_t before = resumptions.load();
  if (yet_to_stop.fetch_sub(1) == 1) wake(yet_to_stop);
  wait_while(resumptions, before);
}

}  // namespace

constinit thread_local Thread* this_thread = nullptr;

void* Thread::stop_now(void* result) {
  stop_put_off.store(false, std::memory_order_relaxed);
  raise(World::signal_number);
  return result;
}

// The one that libgc uses, which programs therefore keep clear of.
constinit int World::signal_number = SIGPWR;

void World::add(Thread& thread) {
  thread.next = std::exchange(first_, &thread);
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
}

void World::remove(Thread& thread) {
  Thread** link = &first_;
  while (*link != &thread) link = &(*link)->next;
  *link = thread.next;
}

void World::stop_others() {
  if (!has_others()) return;
  if (!std::exchange(handling_, true)) {
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    sigfillset(&action.sa_mask);  // The program's handlers must not run in a stopped thread.
    if (sigaction(signal_number, &action, nullptr) != 0) {
      os::fatal("threads cannot be stopped with signal %d", signal_number);
    }
  }
  for (Thread* each = first_; each != nullptr; each = each->next) {
    if (each == this_thread || each->blocked) continue;
    any_stopped_ = true;
    yet_to_stop.fetch_add(1);
    each->stop_wanted.store(true);
    // A real-time signal is refused while the user's queue of them is full.
    while (pthread_kill(each->id, signal_number) == EAGAIN) sched_yield();
  }
  while (const uint32_t count = yet_to_stop.load()) wait_while(yet_to_stop, count);
}

void World::resume_others() {
  if (!std::exchange(any_stopped_, false)) return;
  resumptions.fetch_add(1);
  wake(resumptions);
}

}  // namespace cowherd::gc::boehm
