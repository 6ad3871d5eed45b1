// Patterns of allocation, each of which writes to what it allocates. Usage: malloc_speed WORKLOAD
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "benchmarks/malloc/common.h"

namespace cowherd::benchmarks {
namespace {

/// Writes to each OS page from `from` on.
void* touch(void* block, size_t from, size_t bytes) {
  for (size_t at = from; at < bytes; at += 4096) static_cast<volatile char*>(block)[at] = 1;
  return block;
}

void* make(size_t bytes) { return touch(std::malloc(bytes), 0, bytes); }

template <typename Size>
void replace_at_random(std::vector<void*>& blocks, long steps, uint64_t seed, Size size) {
  Random random(seed);
  for (long step = 0; step < steps; ++step) {
    void*& block = blocks[random.below(blocks.size())];
    std::free(block);
    block = make(size(random));
  }
}

template <typename Size>
void churn(size_t live, long steps, Size size) {
  std::vector<void*> blocks(live);
  replace_at_random(blocks, steps, 1, size);
  for (void* block : blocks) std::free(block);
}

size_t small_size(Random& random) { return random.between(8, 256); }

void small_objects() {
  churn(4096, 30'000'000, [](Random& random) { return small_size(random); });
}

void small_objects_in_a_large_heap() {
  churn(1'000'000, 4'000'000, [](Random& random) { return small_size(random); });
}

/// Every free finds a sealed page at first.
void small_objects_after_a_fork() {
  std::vector<void*> blocks(200'000);
  for (int round = 0; round < 5; ++round) {
    replace_at_random(blocks, 2'000'000, round, [](Random& random) { return small_size(random); });
    if (fork() == 0) _exit(0);
    wait(nullptr);
  }
}

struct Node {
  Node* left;
  Node* right;
};

Node* build(int depth) {
  return depth == 0 ? new Node{} : new Node{build(depth - 1), build(depth - 1)};
}

void destroy(Node* node) {
  if (node->left != nullptr) {
    destroy(node->left);
    destroy(node->right);
  }
  delete node;
}

void trees() {
  for (int depth = 6; depth <= 18; depth += 4) {
    for (int tree = 0; tree < 1 << (22 - depth); ++tree) destroy(build(depth));
  }
}

void mixed_sizes() {
  churn(4096, 10'000'000, [](Random& random) { return random.of_any_scale(3, 15); });
}

void large_blocks() {
  churn(64, 40'000, [](Random& random) { return random.of_any_scale(16, 22); });
}

/// The call alone: one byte of each block is written.
void scratch_buffers() {
  for (const size_t bytes : {64 << 10, 256 << 10, 1 << 20, 4 << 20}) {
    for (int step = 0; step < 1'000'000; ++step) std::free(touch(std::malloc(bytes), 0, 1));
  }
}

void huge_blocks() {
  churn(8, 150, [](Random& random) { return random.of_any_scale(22, 26); });
}

/// Buffers that grow in turn, so that each is in the way of the others.
template <size_t kBuffers, typename Next>
void grow(int rounds, size_t largest, Next next) {
  for (int round = 0; round < rounds; ++round) {
    std::array<void*, kBuffers> buffers{};
    for (size_t old = 0, bytes = 16; bytes <= largest; old = bytes, bytes = next(bytes)) {
      for (void*& buffer : buffers) buffer = touch(std::realloc(buffer, bytes), old, bytes);
    }
    for (void* buffer : buffers) std::free(buffer);
  }
}

void realloc_by_steps() {
  grow<16>(3000, 8192, [](size_t bytes) { return bytes + 24; });
  grow<4>(50, 2 << 20, [](size_t bytes) { return bytes + 1000; });
}

void realloc_by_halves() {
  const auto by_half = [](size_t bytes) { return bytes + bytes / 2; };
  grow<16>(20'000, 16 << 10, by_half);
  grow<4>(200, 4 << 20, by_half);
  grow<1>(2, 256 << 20, by_half);
}

void producer_and_consumer() {
  constexpr size_t kBatches = 20'000;
  static std::array<std::array<void*, 1024>, 16> ring;
  std::atomic<size_t> made = 0;
  std::atomic<size_t> freed = 0;
  const std::jthread consumer([&] {
    for (size_t batch = 0; batch < kBatches; freed = ++batch) {
      while (made == batch) std::this_thread::yield();
      for (void* block : ring[batch % ring.size()]) {
        static_cast<void>(*static_cast<volatile char*>(block));
        std::free(block);
      }
    }
  });
  Random random(1);
  for (size_t batch = 0; batch < kBatches; made = ++batch) {
    while (batch - freed == ring.size()) std::this_thread::yield();
    for (void*& block : ring[batch % ring.size()]) block = make(small_size(random));
  }
}

/// Two lines of short threads. Each thread takes over the blocks of the one before it.
void thread_churn() {
  const auto line = [] {
    std::vector<void*> blocks(1000);
    for (int generation = 0; generation < 2000; ++generation) {
      std::thread([&] {
        replace_at_random(blocks, 5000, generation,
                          [](Random& random) { return random.between(8, 1000); });
      }).join();
    }
  };
  const std::jthread other(line);
  line();
}

}  // namespace
}  // namespace cowherd::benchmarks

int main(int argc, char** argv) {
  using namespace cowherd::benchmarks;
  const Workloads workloads = {
      {"small", small_objects},
      {"small-large-heap", small_objects_in_a_large_heap},
      {"small-after-fork", small_objects_after_a_fork},
      {"trees", trees},
      {"mixed", mixed_sizes},
      {"large", large_blocks},
      {"scratch", scratch_buffers},
      {"huge", huge_blocks},
      {"realloc-steps", realloc_by_steps},
      {"realloc-halves", realloc_by_halves},
      {"producer-consumer", producer_and_consumer},
      {"thread-churn", thread_churn},
  };
  const int status = run_chosen(workloads, argc, argv);
  if (status == 0) std::printf("peak_kib=%ld\n", kib(getpid(), "status", "VmHWM"));
  return status;
}
