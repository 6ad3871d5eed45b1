#include <sys/wait.h>

#include <latch>
#include <random>
#include <thread>

#include "tests/malloc/support.h"

namespace cowherd::testing {
namespace {

size_t private_bytes() { return kernel_bytes("Private_Dirty"); }
void hide_pagemap() {
  os::kernel.open = [](const char*, int) { return errno = EACCES, -1; };
}

/// 32 MiB of blocks, with a hole after every three.
class HeapWithHoles : public ::testing::Test {
 protected:
  static constexpr size_t kBytes = 256;
  static constexpr size_t kHoles = 32 * kMiB / kBytes / 4;

  HeapWithHoles() {
    for (size_t index = 0; index < blocks_.size(); index += 4) free(blocks_[index]);
  }

  void replace_at_random(size_t count) {
    while (count-- > 0) {
      void*& block = blocks_[random_() % kHoles * 4 + 1 + random_() % 3];
      free(block);
      block = filled(kBytes);
    }
  }

  std::vector<void*> blocks_ = filled_blocks(4 * kHoles, kBytes);
  std::mt19937 random_;
};

TEST_F(HeapWithHoles, ChildThatFreesAndAllocatesLeavesPagesShared) {
  for (const bool pagemap : {true, false}) {
    expect_in_child([&] {
      if (!pagemap) hide_pagemap();
      const size_t before = private_bytes();
      replace_at_random(4 * kMiB / kBytes);
      EXPECT_LT(private_bytes(), before + 7 * kMiB);
    });
  }
}

TEST_F(HeapWithHoles, ParentLeavesPagesSharedWithItsSnapshot) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  if (fork() == 0) {
    close(ends[1]);
    _exit(static_cast<int>(read(ends[0], ends.data(), 1)));
  }
  const size_t before = private_bytes();
  replace_at_random(2 * kMiB / kBytes);
  EXPECT_LT(private_bytes(), before + 5 * kMiB);
  close(ends[1]);
  wait(nullptr);
}

TEST_F(HeapWithHoles, HolesAreFilledAgainOnceTheChildIsGone) {
  if (!os::Pagemap::of_this_process()) GTEST_SKIP() << "this kernel has no pagemap";
  if (fork() == 0) _exit(0);
  wait(nullptr);
  const size_t before = resident();
  errno = EDOM;
  const std::vector<void*> more = filled_blocks(kHoles, kBytes);
  EXPECT_EQ(errno, EDOM);
  EXPECT_LT(resident(), before + 2 * kMiB);
  dropin::heap::verify();
}

TEST_F(HeapWithHoles, ParentThatForksAgainAndAgainStaysBoundedWithoutPagemap) {
  expect_in_child([&] {
    hide_pagemap();
    const size_t before = resident();
    for (int round = 0; round < 100; ++round) {
      if (fork() == 0) _exit(0);
      wait(nullptr);
      replace_at_random(4000);
    }
    EXPECT_LT(resident(), before + 8 * kMiB);
  });
}

TEST_F(HeapWithHoles, TwentyGenerationsStaySoundAndBounded) {
  const size_t before = resident();
  std::function<void(int)> descend = [&](int generation) {
    replace_at_random(2000);
    EXPECT_LT(resident(), before + 16 * kMiB);
    if (generation < 20) expect_in_child([&] { descend(generation + 1); });
  };
  descend(0);
}

TEST_F(HeapWithHoles, ProbingIsNoPointOfCancellation) {
  const Outcome child = run_in_child([&] {
    pthread_cancel(pthread_self());
    replace_at_random(10'000);
    _exit(42);
    return 0;
  });
  EXPECT_EQ(child.status, 42) << child.err;
}

/// Swaps blocks with other threads through `shared`, and checks that no block is given out twice.
void churn(std::span<std::atomic<void*>> shared, unsigned seed, const std::function<bool()>& more) {
  for (std::minstd_rand random(seed); more();) {
    const size_t bytes = random() % 200 == 0 ? 150'000 : 1 + random() % 600;
    void* block = malloc(bytes);
    std::memset(block, static_cast<int>(random() % 256),
                std::min<size_t>(malloc_usable_size(block), 600));
    auto* old = static_cast<unsigned char*>(shared[random() % shared.size()].exchange(block));
    if (old == nullptr) continue;
    COWHERD_CHECK(holds_only(old, std::min<size_t>(malloc_usable_size(old), 600), *old));
    free(old);
  }
}

TEST(Fork, ThousandsOfTimesWhileThreadsChurn) {
  const size_t before = resident();
  std::vector<std::atomic<void*>> shared(2000);
  std::atomic<bool> stop = false;
  const auto some_steps = [&](unsigned seed, int steps) {
    churn(shared, seed, [&] { return steps-- > 0; });
  };
  const auto rest = [] { std::this_thread::sleep_for(std::chrono::microseconds(100)); };
  std::thread steady([&] {
    for (unsigned seed = 1; !stop; rest()) some_steps(++seed, 5000);
  });
  std::thread coming_and_going([&] {
    for (unsigned seed = 1; !stop; rest()) std::thread(some_steps, ++seed, 500).join();
  });
  int status = 0;
  for (unsigned round = 0; round < 2000 && status == 0; ++round) {
    if (fork() == 0) {
      alarm(60);
      some_steps(round, 200);
      dropin::heap::verify();
      _exit(0);
    }
    wait(&status);
  }
  stop = true;
  steady.join();
  coming_and_going.join();
  EXPECT_EQ(status, 0);
  EXPECT_LT(resident(), before + 32 * kMiB);
  dropin::heap::verify();
}

// A read holds its stream and allocates. A flush of all streams holds their list and waits for that
// stream. And libc's fork waits for the list, after the handlers have run.
TEST(Fork, WhileOneThreadReadsAndAnotherFlushesEveryStream) {
  static std::latch reading(1);
  expect_in_child([&] {
    alarm(60);
    cookie_io_functions_t functions{};
    functions.read = [](void*, char*, size_t) -> ssize_t {
      reading.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      free(malloc(8 * kMiB));
      return 0;
    };
    const std::jthread reader(fgetc, fopencookie(nullptr, "r", functions));
    reading.wait();
    const std::jthread flusher(fflush, nullptr);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const pid_t child = fork();
    std::thread(fflush, nullptr).join();
    if (child == 0) _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

TEST(Fork, ChildGetsBackTheCachesOfVanishedThreads) {
  std::latch cached(1);
  std::latch measured(1);
  const size_t before = mallinfo2().uordblks;
  std::thread other([&] {
    for (size_t bytes = 256; bytes <= 8192; bytes *= 2) free_all(filled_blocks(500, bytes));
    cached.count_down();
    measured.wait();
  });
  cached.wait();
  EXPECT_GT(mallinfo2().uordblks, before + 256 * kKiB);
  expect_in_child([&] { EXPECT_LT(mallinfo2().uordblks, before + 32 * kKiB); });
  measured.count_down();
  other.join();
}

}  // namespace
}  // namespace cowherd::testing
