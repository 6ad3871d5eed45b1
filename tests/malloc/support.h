// What the tests that run on the malloc share.
#pragma once

#include <gmock/gmock.h>
#include <malloc.h>

#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "allocator/malloc/heap.h"
#include "tests/support/subprocess.h"

namespace cowherd::testing {

/// One of the kernel's totals for this process, in bytes.
inline size_t kernel_bytes(const std::string& field) {
  std::ifstream lines("/proc/self/smaps_rollup");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field + ":")) return std::stoul(line.substr(field.size() + 1)) * kKiB;
  }
  os::fatal("smaps_rollup has no %s", field.c_str());
}

inline size_t resident() { return kernel_bytes("Anonymous"); }

inline void* filled(size_t bytes, int value = 1) {
  return std::memset(std::malloc(bytes), value, bytes);
}

inline std::vector<void*> filled_blocks(size_t count, size_t bytes) {
  std::vector<void*> blocks(count);
  for (void*& block : blocks) block = filled(bytes);
  return blocks;
}

inline void free_all(const std::vector<void*>& blocks) {
  for (void* block : blocks) std::free(block);
}

inline bool holds_only(const void* block, size_t bytes, int value) {
  const auto* first = static_cast<const unsigned char*>(block);
  return bytes == 0 || (*first == value && std::memcmp(first, first + 1, bytes - 1) == 0);
}

/// Runs expectations in a forked child, and verifies its heap.
inline void expect_in_child(const std::function<void()>& body) {
  const Outcome child = run_in_child([&] {
    body();
    dropin::heap::verify();
    return ::testing::Test::HasFailure() ? 1 : 0;
  });
  EXPECT_EQ(child.status, 0) << child.out << child.err;
}

}  // namespace cowherd::testing
