#include "tools/kernel/processes.h"

#include <dirent.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>

#include "allocator/os/size_text.h"
#include "tools/support/file.h"
#include "tools/support/text.h"

namespace cowherd::kernel {
namespace {

constexpr unsigned kForkedWithoutExec = 0x40;  // The kernel's PF_FORKNOEXEC.

uint64_t tightest_limit(const std::string& mount, std::string_view group, std::string_view file) {
  uint64_t limit = UINT64_MAX;
  for (;; group = group.substr(0, group.rfind('/'))) {
    const auto text = try_read_file(fmt::format("{}{}/{}", mount, group, file));
    limit = std::min<uint64_t>(limit, parse_size(text.value_or("max")).value_or(limit));
    if (!group.starts_with('/')) return limit;
  }
}

}  // namespace

std::optional<ProcessStatus> parse_status(std::string_view text) {
  // The name may hold anything, parentheses and spaces included.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  ProcessStatus status{.name = std::string(text.substr(open + 1, close - open - 1))};
  const std::string numbers = fmt::format("{}{}", text.substr(0, open), text.substr(close + 1));
  unsigned flags = 0;
  if (std::sscanf(numbers.c_str(),
                  "%d %c %d %*s %*s %*s %*s %u %lu %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
                  "%lu %lu %lu",
                  &status.pid, &status.state, &status.parent_pid, &flags, &status.minor_faults,
                  &status.start_ticks, &status.virtual_bytes, &status.resident_pages) != 8) {
    return std::nullopt;
  }
  status.forked_without_exec = (flags & kForkedWithoutExec) != 0;
  return status;
}

std::optional<ProcessStatus> read_status(pid_t process) {
  return parse_status(try_read_file(fmt::format("/proc/{}/stat", process)).value_or(""));
}

std::vector<ProcessStatus> read_all_statuses() {
  std::vector<ProcessStatus> statuses;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const auto pid = parse_size(entry->d_name);
    if (auto status = pid ? read_status(static_cast<pid_t>(*pid)) : std::nullopt) {
      statuses.push_back(std::move(*status));
    }
  }
  return statuses;
}

std::string read_command(pid_t process) {
  std::string command = try_read_file(fmt::format("/proc/{}/cmdline", process)).value_or("");
  std::replace(command.begin(), command.end(), '\0', ' ');
  command.erase(command.find_last_not_of(' ') + 1);
  return command;
}

std::vector<Relative> read_family(pid_t root) {
  const auto first = read_status(root);
  if (!first) return {};
  std::multimap<pid_t, ProcessStatus> processes;
  for (const ProcessStatus& status : read_all_statuses()) {
    processes.emplace(status.parent_pid, status);
  }
  std::vector<Relative> family;
  for (std::vector<Relative> pending{{*first, 0}}; !pending.empty();) {
    const Relative& relative = family.emplace_back(std::move(pending.back()));
    pending.pop_back();
    const auto [begin, end] = processes.equal_range(relative.status.pid);
    for (auto child = end; child != begin;) {
      pending.push_back({(--child)->second, relative.depth + 1});
    }
    // Ids reused during the scan could otherwise make a cycle.
    processes.erase(begin, end);
  }
  return family;
}

uint64_t memory_limit(pid_t process, const std::string& root) {
  auto limit = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const std::string mount = root + "/sys/fs/cgroup";
  const auto groups = try_read_file(fmt::format("{}/proc/{}/cgroup", root, process)).value_or("");
  constexpr std::string_view kVersion2 = "0::";
  constexpr std::string_view kVersion1 = ":memory:";
  for (const std::string_view line : split(groups, '\n')) {
    if (line.starts_with(kVersion2)) {
      limit = std::min(limit, tightest_limit(mount, line.substr(kVersion2.size()), "memory.max"));
    } else if (const size_t at = line.find(kVersion1); at != std::string_view::npos) {
      limit = std::min(limit, tightest_limit(mount + "/memory", line.substr(at + kVersion1.size()),
                                             "memory.limit_in_bytes"));
    }
  }
  return limit;
}

}  // namespace cowherd::kernel
