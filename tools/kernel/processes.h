// Which processes exist, how they are related, and how much memory they may have.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowherd::kernel {

/// From /proc/PID/stat.
struct ProcessStatus {
  pid_t pid = 0;
  pid_t parent_pid = 0;
  std::string name;
  char state = 0;  ///< `Z` for a zombie.
  bool forked_without_exec = false;
  uint64_t minor_faults = 0;
  uint64_t start_ticks = 0;    ///< Tells apart processes that had the same id.
  uint64_t virtual_bytes = 0;  ///< 0 from early in its exit.
  uint64_t resident_pages = 0;
};

[[nodiscard]] std::optional<ProcessStatus> parse_status(std::string_view text);
[[nodiscard]] std::optional<ProcessStatus> read_status(pid_t process);

[[nodiscard]] std::vector<ProcessStatus> read_all_statuses();

/// Its arguments, or the title that it has set, on one line. Empty when it has ended.
[[nodiscard]] std::string read_command(pid_t process);

struct Relative {
  ProcessStatus status;
  size_t depth = 0;  ///< Generations below the root.
};

/// `root` and its descendants, each followed by its own. Empty when there is no such process.
[[nodiscard]] std::vector<Relative> read_family(pid_t root);

/// The tightest limit on the process's cgroup and those above it, or else the machine's memory.
/// Tests give a folder that stands for `/`.
[[nodiscard]] uint64_t memory_limit(pid_t process, const std::string& root = "");

}  // namespace cowherd::kernel
