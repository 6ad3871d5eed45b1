// The kernel's own account of a process's memory, from /proc/PID/smaps and smaps_rollup.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowherd::kernel {

/// In bytes.
struct MemoryUse {
  uint64_t resident = 0;
  uint64_t proportional = 0;  ///< Each page divided by the number of processes that map it.
  uint64_t shared_clean = 0;
  uint64_t shared_dirty = 0;
  uint64_t private_clean = 0;
  uint64_t private_dirty = 0;
  uint64_t anonymous = 0;
  uint64_t anonymous_huge = 0;
  uint64_t swap = 0;

  [[nodiscard]] uint64_t shared() const { return shared_clean + shared_dirty; }
  [[nodiscard]] uint64_t unshared() const { return private_clean + private_dirty; }
  MemoryUse& operator+=(const MemoryUse& other);
};

struct Mapping {
  uintptr_t start = 0;
  uintptr_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  bool writable = false;
  bool executable = false;
  bool shared = false;  ///< MAP_SHARED, so that writing never copies.
  std::string name;     ///< A path, a name such as `[heap]`, or nothing.
  MemoryUse use;
};

/// Also reads smaps_rollup, which gives one mapping, and maps, which gives no sizes.
[[nodiscard]] std::vector<Mapping> parse_smaps(std::string_view text);

/// These give nothing when the process cannot be read, and leave the reason in errno: EACCES, or
/// ENOENT or ESRCH when it has ended.
[[nodiscard]] std::optional<std::vector<Mapping>> read_mappings(pid_t process);
[[nodiscard]] std::optional<MemoryUse> read_memory_use(pid_t process);

}  // namespace cowherd::kernel
