// Several threads, several heaps, and forks among them.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <atomic>
#include <filesystem>
#include <latch>
#include <thread>

#include "tests/collector/test_heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

constexpr cow_heap_options kSmall{.initial_size = 256 << 10,
                                  .growth_step = 256 << 10,
                                  .nursery_size = 128 << 10,
                                  .scan_stacks = COW_ON};

/// Keeps lists of known sums in an array that only its stack refers to, and replaces them.
class Worker {
 public:
  explicit Worker(const TestHeap& gc) : gc_(gc), thread_(cow_thread_attach(gc.heap)) {
    lists_ = static_cast<void**>(cow_alloc(thread_, gc.array_type, kLists * sizeof(void*)));
  }
  ~Worker() { cow_thread_detach(thread_); }

  [[nodiscard]] cow_thread* thread() const { return thread_; }
  [[nodiscard]] void** lists() const { return lists_; }

  /// Returns whether the list that it replaced was whole.
  bool turn() {
    void** place = lists_ + ++turns_ * 7919 % kLists;
    const bool whole = is_whole(*place);
    Node* list = nullptr;
    for (uint64_t value = 1; value <= kLength; ++value) {
      list = new (cow_alloc(thread_, gc_.node_type, sizeof(Node))) Node{list, nullptr, value};
    }
    cow_write(thread_, lists_, place, list);
    return whole;
  }

  static bool is_whole(void* list) {
    return list == nullptr || sum_of(static_cast<Node*>(list)) == sum_up_to(kLength);
  }

  static constexpr size_t kLists = 2000;

 private:
  static constexpr size_t kLength = 20;

  const TestHeap& gc_;
  cow_thread* thread_;
  void** lists_;
  size_t turns_ = 0;
};

template <typename Call>
void blocking(cow_thread* thread, Call call) {
  cow_blocking(
      thread, [](void* data) -> void* { return (*static_cast<Call*>(data))(), nullptr; }, &call);
}

TEST(Threads, AllocateAndCollectTogether) {
  const TestHeap gc(kSmall);
  std::atomic<size_t> broken = 0;
  const auto work = [&](cow_collection collection) {
    Worker worker(gc);
    for (size_t turn = 1; turn < 50'000 / kShrink; ++turn) {
      broken += worker.turn() ? 0 : 1;
      if (turn % (2500 / kShrink) == 0) cow_collect(worker.thread(), collection);
    }
  };
  blocking(gc.thread, [&] {
    const std::array threads{std::jthread(work, COW_MINOR), std::jthread(work, COW_MAJOR),
                             std::jthread(work, COW_COMPACT), std::jthread(work, COW_INCREMENTAL)};
  });
  EXPECT_EQ(broken, 0);
  EXPECT_GT(gc.stats().minor_gc_count, 20);
  cow_heap_verify(gc.thread);
}

TEST(Threads, AtASafepointOrBlockedDoNotHoldUpACollectionAndKeepTheirObjects) {
  const TestHeap gc(kSmall);
  std::latch ready(2);
  std::atomic<bool> done = false;
  const auto hold = [&](bool polls) {
    cow_thread* thread = cow_thread_attach(gc.heap);  // It is detached when the thread exits.
    auto* held = new (cow_alloc(thread, gc.node_type, sizeof(Node))) Node{nullptr, nullptr, 9};
    ready.count_down();
    while (polls && !done) cow_safepoint(thread);
    blocking(thread, [&] { done.wait(false); });
    EXPECT_EQ(held->value, 9);
  };
  const std::array threads{std::jthread(hold, true), std::jthread(hold, false)};
  ready.wait();
  gc.make_garbage(4 << 20);
  gc.collect(COW_COMPACT);
  done = true;
  done.notify_all();
}

TEST(Threads, ThatShareTwoHeapsNeverWaitForEachOther) {
  const TestHeap first(kSmall);
  const TestHeap second(kSmall);
  const auto work = [](const TestHeap* busy, const TestHeap* other) {
    Worker here(*busy);
    Worker there(*other);
    for (size_t turn = 0; turn < 20'000 / kShrink; ++turn) {
      ASSERT_TRUE(turn % 100 == 0 ? there.turn() : here.turn());
      if (turn % 500 == 0) cow_collect(here.thread(), COW_MINOR);
    }
  };
  blocking(first.thread, [&] {
    blocking(second.thread, [&] {
      const std::array threads{std::jthread(work, &first, &second),
                               std::jthread(work, &second, &first)};
    });
  });
  EXPECT_GT(std::min(first.stats().count, second.stats().count), 2);
}

/// Returns once another thread has asked for a pause, and leaves it waiting.
void await_request(const cow_thread* thread) {
  while (__atomic_load_n(&thread->stop_requested, __ATOMIC_RELAXED) == 0) std::this_thread::yield();
}

// Each heap's collector waits for a thread that then joins the other heap.
TEST(Threads, ThatJoinASecondHeapDoNotHoldUpTheFirst) {
  const auto cross = [](bool by_attaching) {
    const std::array<TestHeap, 2> gc;
    std::latch attached(2);
    std::latch requested(2);
    const auto work = [&](size_t mine) {
      cow_thread* here = cow_thread_attach(gc[mine].heap);
      const auto hold_up = [&] {
        attached.count_down();
        await_request(here);
        requested.arrive_and_wait();
      };
      if (by_attaching) hold_up();
      cow_thread* there = cow_thread_attach(gc[1 - mine].heap);
      if (!by_attaching) blocking(there, hold_up);
    };
    const auto collect = [&](size_t which) {
      attached.wait();
      cow_collect(cow_thread_attach(gc[which].heap), COW_MINOR);
    };
    for (const TestHeap& each : gc) cow_thread_detach(each.thread);
    std::array threads{std::jthread(work, 0), std::jthread(work, 1), std::jthread(collect, 0),
                       std::jthread(collect, 1)};
    threads = {};
    return gc[0].stats().count + gc[1].stats().count;
  };
  EXPECT_EQ(cross(true), 2);
  EXPECT_EQ(cross(false), 2);
}

TEST(Threads, OneThatIsCancelledWhileItWaitsLeavesTheHeapWorking) {
  const TestHeap gc;
  std::jthread cancelled([&] {
    cow_thread* thread = cow_thread_attach(gc.heap);
    pthread_cancel(pthread_self());
    cow_collect(thread, COW_MINOR);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  });
  await_request(gc.thread);
  usleep(50'000);  // It stops spinning, and sleeps.
  blocking(gc.thread, [&] { cancelled.join(); });
  gc.collect();
  EXPECT_EQ(gc.stats().count, 2);
}

TEST(Threads, ACoroutinesStackIsScannedOnceItIsDeclared) {
  static const TestHeap* gc;
  static uint64_t found;
  const TestHeap heap(kSmall);
  gc = &heap;
  std::vector<char> stack(1 << 20);
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  coroutine.uc_link = &caller;
  const auto body = [] {
    const Node* held = gc->node(11);
    gc->make_garbage(1 << 20);
    found = held->value;
  };
  makecontext(&coroutine, body, 0);
  cow_thread_set_stack(heap.thread, stack.data(), stack.data() + stack.size());
  swapcontext(&caller, &coroutine);
  cow_thread_set_stack(heap.thread, nullptr, nullptr);
  EXPECT_EQ(found, 11);
}

TEST(Fork, AChildStartsMarkerThreadsOfItsOwn) {
  if (!kChildrenMayStartThreads) GTEST_SKIP() << "here a child cannot start threads";
  constexpr size_t kWidth = 100'000;
  TestHeap gc({.markers = 3});
  void** wide = gc.array(kWidth);
  gc.roots[0] = wide;
  for (size_t index = 0; index < kWidth; ++index)
    cow_write(gc.thread, wide, wide + index, gc.node());
  const auto threads_after_collecting = [&] {
    gc.collect();
    const std::filesystem::directory_iterator tasks("/proc/self/task");
    const bool whole = gc.stats().heap_live_slots == kWidth + 1;
    return whole ? static_cast<int>(std::distance(begin(tasks), end(tasks))) : 0;
  };
  EXPECT_EQ(threads_after_collecting(), 3);
  EXPECT_EQ(run_in_child(threads_after_collecting).status, 3);
  // The markers end with the last attached thread, and so let the process end.
  const auto exit_last_thread = [&]() -> int {
    gc.collect();
    cow_thread_detach(gc.thread);
    return static_cast<int>(syscall(SYS_exit, 0));
  };
  EXPECT_FALSE(run_in_child(exit_last_thread, std::chrono::seconds(20)).timed_out);
}

TEST(Fork, HandlersThatAreOlderThanTheHeapMayUseIt) {
  static TestHeap* gc;
  const auto body = [] {
    const auto handler = [] { gc->collect(); };
    pthread_atfork(handler, handler, handler);
    gc = new TestHeap;
    return run_in_child([] { return static_cast<int>(gc->stats().count); }).status;
  };
  EXPECT_EQ(run_in_child(body, std::chrono::seconds(20)).status, 2);
}

// The other threads allocate, mark and sweep all the while, so the forks fall in every phase.
TEST(Fork, InAnyPhaseBesideOtherThreadsLeavesBothSidesSound) {
  TestHeap gc({.markers = kChildrenMayStartThreads ? 2 : 1, .scan_stacks = COW_ON});
  std::latch ready(2);
  std::atomic<bool> done = false;
  const auto work = [&](size_t root) {
    Worker worker(gc);
    gc.roots[root] = worker.lists();
    ready.count_down();
    for (size_t turn = 1; !done; ++turn) {
      ASSERT_TRUE(worker.turn());
      if (turn % 5000 == 0)
        cow_collect(worker.thread(),
                    turn % 15'000 == 0 ? COW_MAJOR | COW_LAZY_SWEEP : COW_INCREMENTAL);
      if (turn % 500 == 0) cow_collect_step(worker.thread(), 20'000);
    }
  };
  const auto check = [&] {
    Worker worker(gc);
    bool whole = true;
    for (const cow_collection collection : {COW_MINOR, COW_INCREMENTAL, COW_MAJOR, COW_COMPACT}) {
      cow_heap_verify(worker.thread());
      for (int turn = 0; turn < 500; ++turn) whole &= worker.turn();
      cow_collect(worker.thread(), collection);
    }
    for (void* root : {gc.roots[0], gc.roots[1]}) {
      whole &= std::all_of(static_cast<void**>(root), static_cast<void**>(root) + Worker::kLists,
                           Worker::is_whole);
    }
    return whole;
  };
  const auto fork_and_check = [&] {
    const pid_t child = fork();
    if (child == 0) _exit(check() ? 0 : 1);
    return child;
  };
  const auto expect_sound = [](pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  };
  std::array threads{std::jthread(work, 0), std::jthread(work, 1)};
  blocking(gc.thread, [&] { ready.wait(); });
  for (size_t round = 0; round < 60 / kShrink; ++round) {
    const pid_t child = fork_and_check();
    blocking(gc.thread, [&] {
      expect_sound(child);
      std::jthread unattached([&] { expect_sound(fork_and_check()); });
    });
  }
  done = true;
  blocking(gc.thread, [&] { threads = {}; });
  EXPECT_TRUE(check());
}

}  // namespace
}  // namespace cowherd::testing
