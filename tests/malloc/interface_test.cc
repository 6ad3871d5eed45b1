#include <dlfcn.h>

#include <csignal>
#include <new>
#include <thread>

#include "tests/malloc/support.h"

namespace cowherd::testing {
namespace {

using ::testing::HasSubstr;

template <typename Function>
Function* in_glibc(Function& ours, const char* name) {
  auto* theirs = reinterpret_cast<Function*>(dlsym(dlopen("libc.so.6", RTLD_LAZY), name));
  COWHERD_CHECK(theirs != nullptr && theirs != &ours);
  return theirs;
}

/// What a caller can see of a call.
template <typename Call>
std::string answer(Call call, void (*release)(void*), size_t alignment) {
  errno = EDOM;
  void* block = call();
  if (block == nullptr) return "null, errno " + std::to_string(errno);
  release(block);
  return address_of(block) % alignment == 0 ? "aligned" : "misaligned";
}

#define EXPECT_AS_GLIBC(alignment, function, ...)                              \
  EXPECT_EQ(answer([&] { return function(__VA_ARGS__); }, free, alignment),    \
            answer([&] { return in_glibc(function, #function)(__VA_ARGS__); }, \
                   in_glibc(free, "free"), alignment))

const std::vector<size_t> kSizes = {0,
                                    1,
                                    8,
                                    17,
                                    1000,
                                    8193,
                                    70'000,
                                    200'000,
                                    5 * kMiB,
                                    kGiB << 20,
                                    SIZE_MAX / 2,
                                    SIZE_MAX / 2 + 1,
                                    SIZE_MAX - 4096,
                                    SIZE_MAX - 7,
                                    SIZE_MAX};

TEST(Interface, EverySizeGetsGlibcsAnswer) {
  for (const size_t bytes : kSizes) {
    SCOPED_TRACE(bytes);
    EXPECT_AS_GLIBC(16, malloc, bytes);
    EXPECT_AS_GLIBC(16, realloc, nullptr, bytes);
    EXPECT_AS_GLIBC(getpagesize(), valloc, bytes);
    EXPECT_AS_GLIBC(getpagesize(), pvalloc, bytes);
    for (const size_t count : {size_t{0}, size_t{2}, SIZE_MAX / 2 + 2}) {
      EXPECT_AS_GLIBC(16, calloc, count, bytes);
      // glibc's reallocarray would call our realloc.
      EXPECT_EQ(answer([&] { return reallocarray(nullptr, count, bytes); }, free, 16),
                answer([&] { return calloc(count, bytes); }, free, 16));
    }
  }
}

TEST(Interface, EveryAlignmentGetsGlibcsAnswer) {
  std::vector<size_t> alignments = {0, 3, 24, 1000, SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 2, SIZE_MAX};
  for (size_t alignment = 1; alignment <= kGiB; alignment *= 2) alignments.push_back(alignment);
  for (const size_t alignment : alignments) {
    const size_t rounded = std::bit_ceil(std::clamp<size_t>(alignment, 16, kGiB));
    for (const size_t bytes : kSizes) {
      SCOPED_TRACE(std::to_string(alignment) + " " + std::to_string(bytes));
      EXPECT_AS_GLIBC(rounded, memalign, alignment, bytes);
      // Versions of glibc disagree about the others.
      if (std::has_single_bit(alignment)) {
        EXPECT_AS_GLIBC(rounded, aligned_alloc, alignment, bytes);
      }

      const auto posix = [&](auto* function, void (*release)(void*)) {
        void* block = &block;
        errno = EDOM;
        const int error = function(&block, alignment, bytes);
        if (error == 0) return answer([&] { return block; }, release, rounded);
        return std::to_string(error) + " " + std::to_string(errno) +
               (block == &block ? "" : " set");
      };
      EXPECT_EQ(posix(posix_memalign, free),
                posix(in_glibc(posix_memalign, "posix_memalign"), in_glibc(free, "free")));
    }
  }
}

TEST(Interface, PvallocGivesWholePages) {
  void* block = pvalloc(getpagesize() + 1);
  EXPECT_GE(malloc_usable_size(block), 2 * os::page_size());
  EXPECT_EQ(malloc_usable_size(nullptr), 0);
  free(block);
}

TEST(Interface, FailedReallocKeepsTheBlockAndReallocToNothingFreesIt) {
  for (const size_t bytes : {size_t{100}, kMiB, 40 * kMiB}) {
    const size_t before = mallinfo2().uordblks;
    void* volatile block = std::memset(realloc(malloc(1), bytes), 7, bytes);
    for (const size_t too_many : {PageHeap::kLargestRequest * 4, SIZE_MAX}) {
      errno = 0;
      ASSERT_EQ(realloc(block, too_many), nullptr);
      EXPECT_EQ(errno, ENOMEM);
    }
    EXPECT_TRUE(holds_only(block, bytes, 7));
    EXPECT_EQ(realloc(block, 0), nullptr);
    EXPECT_EQ(mallinfo2().uordblks, before);
  }
}

TEST(Interface, FreeKeepsErrnoThoughTheKernelRefuses) {
  expect_in_child([] {
    os::kernel.madvise = [](void*, size_t, int) { return errno = EINVAL, -1; };
    os::kernel.munmap = [](void*, size_t) { return errno = ENOMEM, -1; };
    std::vector<void*> blocks = filled_blocks(10'000, 1000);
    blocks.insert(blocks.end(), {filled(8 * kMiB), realloc(malloc(1), 40 * kMiB), nullptr});
    errno = EDOM;
    free_all(blocks);
    EXPECT_EQ(errno, EDOM);
    EXPECT_TRUE(holds_only(calloc(8, kMiB), 8 * kMiB, 0));
  });
}

TEST(Interface, FailedNewCallsTheHandlerAndThenThrows) {
  static int calls = 0;
  std::set_new_handler([] {
    if (++calls == 2) std::set_new_handler(nullptr);
  });
  const volatile size_t too_many = SIZE_MAX / 4;
  EXPECT_THROW(operator delete(operator new(too_many)), std::bad_alloc);
  EXPECT_EQ(calls, 2);
  const std::align_val_t align{256};
  EXPECT_THROW(operator delete[](operator new[](too_many, align), align), std::bad_alloc);
  EXPECT_EQ(operator new(too_many, std::nothrow), nullptr);
  void* block = operator new[](10, align, std::nothrow);
  EXPECT_EQ(address_of(block) % 256, 0);
  operator delete[](block, align);
}

TEST(Interface, StatisticsFollowWhatIsAllocated) {
  std::vector<void*> blocks(1001);
  const size_t before = mallinfo2().uordblks;
  for (void*& block : blocks) block = malloc(&block == blocks.data() ? 4 * kMiB : 256);
  const struct mallinfo2 info = mallinfo2();
  EXPECT_EQ(info.uordblks - before, 4 * kMiB + 256'000);
  EXPECT_EQ(info.arena, info.uordblks + info.fordblks);
  free_all(blocks);
  EXPECT_EQ(mallinfo2().uordblks, before);

  const Outcome child = run_in_child([] {
    malloc_stats();
    return malloc_info(0, stdout) + std::fflush(stdout);
  });
  EXPECT_THAT(child.err, ::testing::ContainsRegex("allocated=[1-9].* sealed_holes=[1-9]"));
  EXPECT_THAT(child.out, HasSubstr("<system type=\"current\" size="));
}

void expect_abort(const char* message, void (*misuse)(char* block), size_t bytes) {
  const Outcome child = run_in_child([&] {
    std::thread([] {}).join();                                  // From now on, locks are taken.
    std::signal(SIGABRT, [](int) { free(malloc(5 * kMiB)); });  // NOLINT(bugprone-signal-handler)
    const std::vector<void*> neighbours = filled_blocks(3, bytes);
    misuse(static_cast<char*>(neighbours[1]));
    malloc_trim(0);
    return 0;
  });
  EXPECT_EQ(child.status, 128 + SIGABRT) << message << " " << bytes;
  EXPECT_THAT(child.err, HasSubstr(message)) << bytes;
}

/// Out of the compiler's sight, which would refuse the faults below.
void (*const volatile misfree)(void*) = free;

TEST(Misuse, AbortsWithTheNameOfTheFault) {
  for (const size_t bytes : {size_t{48}, size_t{5000}, kMiB, 5 * kMiB}) {
    expect_abort(
        "double free", [](char* block) { misfree(block), misfree(block); }, bytes);
    expect_abort(
        "double free", [](char* block) { misfree(block), malloc_trim(0), misfree(block); }, bytes);
    expect_abort(
        "not the start of its block", [](char* block) { misfree(block + 16); }, bytes);
  }
  static std::array<char, 64> data;
  const char* foreign = "did not come from malloc";
  expect_abort(
      foreign, [](char* block) { misfree(&block); }, 1);
  expect_abort(
      foreign, [](char*) { misfree(data.data()); }, 1);
  expect_abort(
      foreign, [](char*) { misfree(reinterpret_cast<void*>(SIZE_MAX - 15)); }, 1);
  expect_abort(
      foreign, [](char*) { free(realloc(in_glibc(malloc, "malloc")(8), 100)); }, 1);
}

}  // namespace
}  // namespace cowherd::testing
