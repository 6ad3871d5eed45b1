// The memory of a running family of processes, as the kernel counts it at one moment.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tools/kernel/processes.h"
#include "tools/kernel/smaps.h"

namespace cowherd::kernel {

enum class MappingKind : uint8_t { kHeap, kAnonymous, kStack, kData, kFile, kSharedMemory };
inline constexpr std::array<std::string_view, 6> kMappingKindNames{
    "heap", "anonymous", "stack", "data", "file", "shared_memory"};

[[nodiscard]] MappingKind kind_of(const Mapping& mapping);

struct UseByKind {
  std::array<MemoryUse, kMappingKindNames.size()> kinds{};
  MemoryUse total;

  void add(const Mapping& mapping);
  UseByKind& operator+=(const UseByKind& other);
};

struct Member {
  Relative relative;
  std::string command;
  UseByKind use;
  std::string problem;  ///< Why it could not be read, if it could not.
};

struct Census {
  std::vector<Member> members;  ///< In the order of read_family(), and never empty.
  uint64_t memory_limit_bytes = 0;

  [[nodiscard]] UseByKind total() const;
  /// The median private memory of the forked workers; nothing when there are none.
  [[nodiscard]] std::optional<uint64_t> worker_cost() const;
};

/// Nothing when there is no such process. This process is never counted.
[[nodiscard]] std::optional<Census> take_census(pid_t root);

}  // namespace cowherd::kernel
