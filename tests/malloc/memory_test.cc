// What the heap asks of the kernel, and what it gives back.
#include <sys/mman.h>
#include <sys/resource.h>

#include <barrier>
#include <thread>

#include "tests/malloc/support.h"

namespace cowherd::testing {
namespace {

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

TEST(Memory, CallocLeavesFreshPagesUntouched) {
  std::vector<void*> blocks(500);
  const size_t before = resident();
  for (void*& block : blocks) block = calloc(1, &block == blocks.data() ? 256 * kMiB : 100 * kKiB);
  EXPECT_LT(resident(), before + 2 * kMiB);
  free_all(blocks);
}

TEST(Memory, ReallocGrowsInPlaceWhereThereIsRoom) {
  void* block = filled(8 * kMiB);
  const uintptr_t address = address_of(block);
  for (const size_t bytes : {kMiB, 3 * kMiB, 8 * kMiB}) {
    block = realloc(block, bytes);
    EXPECT_EQ(address_of(block), address);
    EXPECT_EQ(malloc_usable_size(block), bytes);
  }
  EXPECT_TRUE(holds_only(block, kMiB, 1));
  free(block);
}

TEST(Memory, ReallocMovesAHugeBlockWithoutCopyingIt) {
  const size_t before = resident();
  void* block = filled(64 * kMiB, 9);
  const long faults = page_faults();
  for (const size_t bytes : {600 * kMiB, 1200 * kMiB, 64 * kMiB}) block = realloc(block, bytes);
  EXPECT_LT(page_faults() - faults, 200);
  EXPECT_TRUE(holds_only(block, 64 * kMiB, 9));
  free(block);
  EXPECT_LT(resident(), before + 4 * kMiB);
}

TEST(Memory, ReallocLeavesItsNeighboursLocked) {
  const size_t bytes = 256 * kKiB;
  auto* block = static_cast<char*>(filled(2 * bytes));
  if (mlock(block, 2 * bytes) != 0) GTEST_SKIP() << "this process may not lock 512 KiB";
  void* moved = realloc(realloc(block, bytes), 600 * kMiB);
  EXPECT_TRUE(holds_only(moved, bytes, 1));
  free(moved);
  EXPECT_EQ(kernel_bytes("Locked"), 2 * bytes);
  munlockall();
}

TEST(Memory, FreedPagesGoBackAtOnce) {
  const size_t before = resident();
  for (const size_t bytes : {size_t{200}, 20 * kKiB, 3 * kMiB}) {
    expect_in_child([&] {
      free_all(filled_blocks(60 * kMiB / bytes, bytes));
      EXPECT_LT(resident(), before + 8 * kMiB) << bytes;
    });
  }
}

TEST(Memory, PagesThatAreWantedAgainStayUntilTheyIdle) {
  const size_t before = resident();
  // Any round may come after a pause that empties the heap, but not all of them.
  long fewest_faults = LONG_MAX;
  for (int round = 0; round < 6; ++round) {
    const long faults = page_faults();
    free_all(filled_blocks(32, kMiB));
    fewest_faults = std::min(fewest_faults, page_faults() - faults);
  }
  EXPECT_LT(fewest_faults, 100);
  for (int turn = 0; turn < 300 && resident() > before + 8 * kMiB; ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    free(malloc(5 * kMiB));
  }
  EXPECT_LE(resident(), before + 8 * kMiB);
}

TEST(Memory, TrimGivesBackTheHolesOfSparseSpans) {
  const size_t before = resident();
  std::vector<void*> blocks = filled_blocks(32'000, 1024);
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (index % 64 != 0) free(std::exchange(blocks[index], nullptr));
  }
  EXPECT_EQ(malloc_trim(0), 1);
  EXPECT_LT(resident(), before + 500 * os::page_size() + 2 * kMiB);
  for (void* block : blocks) EXPECT_TRUE(block == nullptr || holds_only(block, 1024, 1));
  free_all(blocks);
}

TEST(Memory, PurgingAlternateSpansAddsNoMappings) {
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  };
  const long before = mappings();
  std::vector<void*> blocks(4000);
  for (void*& block : blocks) block = std::memset(malloc(192 * kKiB), 1, 1);
  for (size_t index = 0; index < blocks.size(); index += 2)
    free(std::exchange(blocks[index], nullptr));
  malloc_trim(0);
  EXPECT_LT(mappings(), before + 60);
  free_all(blocks);
}

/// Allocates until refused, and returns how much that was.
size_t exhaust_and_free(size_t bytes) {
  void* list = nullptr;
  size_t total = 0;
  errno = 0;
  for (void* block = nullptr; (block = malloc(bytes)) != nullptr; total += bytes) {
    *static_cast<void**>(block) = std::exchange(list, block);
  }
  const int error = errno;
  while (list != nullptr) free(std::exchange(list, *static_cast<void**>(list)));
  EXPECT_EQ(error, ENOMEM);
  return total;
}

TEST(Memory, UnderALimitItRefusesAndRecovers) {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    expect_in_child([&] {
      const rlimit limit = {256 * kMiB, 256 * kMiB};
      ASSERT_EQ(setrlimit(resource, &limit), 0);
      std::thread([] { EXPECT_GT(exhaust_and_free(30'000), 150 * kMiB); }).join();
      for (const size_t bytes : {size_t{4000}, 160 * kMiB, kMiB, 10 * kMiB}) {
        EXPECT_GT(exhaust_and_free(bytes), 150 * kMiB) << bytes;
      }
    });
  }
}

TEST(Memory, StaysBoundedWhenOneThreadFreesWhatAnotherAllocates) {
  constexpr int kRounds = 300;
  const size_t before = resident();
  std::array<std::vector<void*>, 2> batches;
  std::barrier turn(2);
  std::thread consumer([&] {
    for (int round = 0; round < kRounds; ++round) {
      turn.arrive_and_wait();
      free_all(batches[round % 2]);
    }
  });
  for (int round = 0; round < kRounds; ++round) {
    batches[round % 2] = filled_blocks(2000, 300 + round % 3 * 100);
    turn.arrive_and_wait();
  }
  EXPECT_LT(resident(), before + 12 * kMiB);
  consumer.join();
  dropin::heap::verify();
}

TEST(Memory, ThreadsThatComeAndGoLeaveNothingBehind) {
  pthread_key_t key = 0;
  pthread_key_create(&key, [](void* block) { free(realloc(block, 3000)); });
  const auto one_thread = [&] {
    std::thread([&] {
      for (size_t bytes = 16; bytes < 20'000; bytes *= 2) free_all(filled_blocks(10, bytes));
      pthread_setspecific(key, malloc(100));
      strerror(-1);  // libc frees this text after the last destructor.
    }).join();
  };
  one_thread();
  const size_t allocated = mallinfo2().uordblks;
  const size_t before = resident();
  for (int count = 0; count < 1000; ++count) one_thread();
  EXPECT_EQ(mallinfo2().uordblks, allocated);
  EXPECT_LT(resident(), before + 4 * kMiB);
  dropin::heap::verify();
}

}  // namespace
}  // namespace cowherd::testing
