// Random calls, checked against a list of the blocks that should exist.
#include <rapidcheck.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <map>
#include <memory_resource>
#include <random>

#include "tests/malloc/support.h"

namespace cowherd::testing {
namespace {

class Model {
 public:
  /// With `may_fail`, any call may say that it is out of memory.
  explicit Model(uint64_t seed, bool may_fail = false) : random_(seed), may_fail_(may_fail) {}

  void run(int steps) {
    while (steps-- > 0) step();
    dropin::heap::verify();
    while (!blocks_.empty()) free(take_any().first);
  }
  [[nodiscard]] int failures() const { return failures_; }

 private:
  struct Block {
    size_t usable;
    int value;
  };
  static constexpr size_t kStride = 32 * kKiB;
  static constexpr size_t kStripe = 2 * kKiB;

  size_t below(size_t limit) { return random_() % limit; }
  size_t any_size() {
    return below(size_t{2} << below(below(300) == 0 ? 26 : below(8) == 0 ? 20 : 11));
  }

  /// Every byte of a small block, and stripes of a large one.
  template <typename Visit>
  static void for_each_stripe(void* block, size_t bytes, Visit visit) {
    for (size_t at = 0; at < bytes; at += at < kStride ? kStripe : kStride) {
      visit(static_cast<char*>(block) + at, std::min(kStripe, bytes - at));
    }
  }
  static void check_contents(void* block, size_t bytes, int value) {
    for_each_stripe(block, bytes, [&](char* stripe, size_t length) {
      COWHERD_CHECK(holds_only(stripe, length, value));
    });
  }

  bool add(void* block, size_t bytes, size_t alignment = 16) {
    if (block == nullptr) {
      COWHERD_CHECK(may_fail_ && errno == ENOMEM);
      ++failures_;
      return false;
    }
    const Block added = {malloc_usable_size(block), static_cast<int>(1 + below(255))};
    COWHERD_CHECK(added.usable >= bytes && address_of(block) % alignment == 0);
    const auto next = blocks_.lower_bound(address_of(block));
    COWHERD_CHECK(next == blocks_.end() || address_of(block) + added.usable <= next->first);
    if (next != blocks_.begin()) {
      const auto& [start, previous] = *std::prev(next);
      COWHERD_CHECK(start + previous.usable <= address_of(block));
    }
    for_each_stripe(block, added.usable,
                    [&](char* stripe, size_t length) { std::memset(stripe, added.value, length); });
    blocks_.emplace(address_of(block), added);
    starts_.push_back(block);
    return true;
  }

  std::pair<void*, Block> take_any() {
    std::swap(starts_[below(starts_.size())], starts_.back());
    void* block = starts_.back();
    starts_.pop_back();
    const Block taken = blocks_.at(address_of(block));
    blocks_.erase(address_of(block));
    COWHERD_CHECK(malloc_usable_size(block) == taken.usable);
    check_contents(block, taken.usable, taken.value);
    return {block, taken};
  }

  void resize() {
    const auto [block, old] = take_any();
    const size_t bytes =
        1 + (below(2) == 0 ? any_size() : below(std::min(2 * old.usable, 64 * kMiB)));
    void* volatile kept = block;
    void* resized = realloc(block, bytes);
    check_contents(resized != nullptr ? resized : kept, std::min(bytes, old.usable), old.value);
    if (!add(resized, bytes)) add(kept, old.usable);
  }

  void step() {
    const size_t bytes = any_size();
    const size_t choice = below(blocks_.empty() ? 500 : 1001);
    if (choice < 350) {
      add(malloc(bytes), bytes);
    } else if (choice < 450) {
      void* block = calloc(1, bytes);
      if (block != nullptr) check_contents(block, bytes, 0);
      add(block, bytes);
    } else if (choice < 500) {
      const size_t alignment = size_t{1} << below(23);
      add(memalign(alignment, bytes), bytes, alignment);
    } else if (choice < 700) {
      resize();
    } else if (choice < 1000) {
      free(take_any().first);
    } else if (below(2) == 0) {
      malloc_trim(0);
    } else {
      if (fork() == 0) _exit(0);
      wait(nullptr);
    }
  }

  std::mt19937_64 random_;
  bool may_fail_;
  int failures_ = 0;
  // The model's own memory is set aside at the start, so that it outlasts a failing kernel.
  std::vector<std::byte> memory_ = std::vector<std::byte>(2 * kMiB);
  std::pmr::monotonic_buffer_resource resource_{memory_.data(), memory_.size()};
  std::pmr::map<uintptr_t, Block> blocks_{&resource_};
  std::pmr::vector<void*> starts_ = std::pmr::vector<void*>(&resource_);
};

TEST(Model, BlocksAreAlignedApartAndKeepTheirContents) {
  EXPECT_TRUE(rc::check([](uint64_t seed) { Model(seed).run(*rc::gen::inRange(0, 3000)); }));
}

TEST(Model, HoldsWhenTheKernelFailsAtAnyPoint) {
  static const os::Kernel real = os::kernel;
  static std::minstd_rand random;
  static unsigned percent = 0;
  static constexpr auto fails = [] { return random() % 100 < percent; };
  for (const unsigned share : {20, 50, 80, 95, 100}) {
    expect_in_child([&] {
      Model model(share, true);
      os::kernel.mmap = [](void* at, size_t bytes, int access, int flags, int file, off_t offset) {
        return fails() ? MAP_FAILED : real.mmap(at, bytes, access, flags, file, offset);
      };
      os::kernel.mremap = [](void* at, size_t bytes, size_t new_bytes, int flags, void* target) {
        return fails() ? MAP_FAILED : real.mremap(at, bytes, new_bytes, flags, target);
      };
      percent = share;
      model.run(10'000);
      percent = 0;
      EXPECT_TRUE(share < 80 || model.failures() > 0);
      Model(share).run(2000);
    });
  }
}

void expect_model_holds_with(const std::string& setting) {
  const Outcome run =
      run_program({"/proc/self/exe", "--gtest_filter=Model.BlocksAre*"},
                  {setting, "RC_PARAMS=seed=2 max_success=20", "COWHERD_MALLOC_STATS=1"});
  EXPECT_EQ(run.status, 0) << setting << run.out << run.err;
  EXPECT_THAT(run.out, ::testing::HasSubstr("[  PASSED  ] 1 test"));
  EXPECT_THAT(run.err, ::testing::HasSubstr("page_size=" + setting.substr(setting.rfind('=') + 1)));
}

TEST(Model, HoldsWithOtherPageSizes) {
  for (const size_t bytes : {os::page_size(), kMiB}) {
    expect_model_holds_with("COWHERD_MALLOC_PAGE_SIZE=" + std::to_string(bytes));
  }
}

TEST(Model, HoldsOnLargerOsPages) {
  setenv("COWHERD_MALLOC_PAGE_SIZE", "4k", 1);
  for (const size_t bytes : {16 * kKiB, 64 * kKiB}) {
    expect_model_holds_with("OS_PAGE_SIZE=" + std::to_string(std::max(bytes, os::page_size())));
  }
  unsetenv("COWHERD_MALLOC_PAGE_SIZE");
}

/// Before the first malloc, gives the allocator a kernel whose pages are OS_PAGE_SIZE bytes long.
void simulate_os_pages(int, char**, char** environment) {
  static size_t page = 0;
  for (; *environment != nullptr; ++environment)
    std::sscanf(*environment, "OS_PAGE_SIZE=%zu", &page);
  if (page == 0) return;
  os::kernel.getpagesize = [] { return static_cast<int>(page); };
  os::kernel.mmap = [](void*, size_t bytes, int access, int flags, int, off_t) {
    COWHERD_CHECK(bytes % page == 0);
    void* start = mmap(nullptr, bytes + page, access, flags, -1, 0);
    return start == MAP_FAILED ? start : reinterpret_cast<void*>(align_up(address_of(start), page));
  };
  os::kernel.munmap = [](void* start, size_t bytes) {
    COWHERD_CHECK((address_of(start) | bytes) % page == 0);
    return munmap(start, bytes);
  };
  os::kernel.madvise = [](void* start, size_t bytes, int advice) {
    COWHERD_CHECK((address_of(start) | bytes) % page == 0);
    return madvise(start, bytes, advice);
  };
  os::kernel.mremap = [](void* start, size_t bytes, size_t new_bytes, int flags, void*) {
    COWHERD_CHECK((address_of(start) | bytes | new_bytes) % page == 0);
    return mremap(start, bytes, new_bytes, flags | MREMAP_FIXED, os::map(new_bytes));
  };
}
[[gnu::section(".preinit_array"), gnu::used]] auto* const kFirstOfAll = simulate_os_pages;

}  // namespace
}  // namespace cowherd::testing
