#include "tools/kernel/smaps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "tools/support/file.h"

namespace cowherd::kernel {
namespace {

constexpr std::pair<std::string_view, uint64_t MemoryUse::*> kCounters[] = {
    {"Rss:", &MemoryUse::resident},
    {"Pss:", &MemoryUse::proportional},
    {"Shared_Clean:", &MemoryUse::shared_clean},
    {"Shared_Dirty:", &MemoryUse::shared_dirty},
    {"Private_Clean:", &MemoryUse::private_clean},
    {"Private_Dirty:", &MemoryUse::private_dirty},
    {"Anonymous:", &MemoryUse::anonymous},
    {"AnonHugePages:", &MemoryUse::anonymous_huge},
    {"Swap:", &MemoryUse::swap},
};

/// Removes the text up to `separator`, and the run of separators there.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.find_first_not_of(separator, piece.size()), text.size()));
  return piece;
}

uint64_t number(std::string_view digits, int base) {
  uint64_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, base);
  return value;
}

Mapping parse_heading(std::string_view line) {
  Mapping mapping;
  mapping.start = number(take_until(line, '-'), 16);
  mapping.end = number(take_until(line, ' '), 16);
  for (const char permission : take_until(line, ' ')) {
    mapping.writable |= permission == 'w';
    mapping.executable |= permission == 'x';
    mapping.shared |= permission == 's';
  }
  mapping.offset = number(take_until(line, ' '), 16);
  take_until(line, ' ');  // The device.
  mapping.inode = number(take_until(line, ' '), 10);
  mapping.name = line;
  return mapping;
}

std::optional<std::vector<Mapping>> read_list(pid_t process, std::string_view file) {
  const auto text = try_read_file(fmt::format("/proc/{}/{}", process, file));
  if (!text) return std::nullopt;
  if (text->empty()) {  // A zombie has the file but no memory.
    errno = ESRCH;
    return std::nullopt;
  }
  return parse_smaps(*text);
}

}  // namespace

MemoryUse& MemoryUse::operator+=(const MemoryUse& other) {
  for (const auto& counter : kCounters) this->*counter.second += other.*counter.second;
  return *this;
}

std::vector<Mapping> parse_smaps(std::string_view text) {
  std::vector<Mapping> mappings;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    // Counters' names are capitalized, and addresses are in lower case.
    if (!line.empty() && (line[0] < 'A' || line[0] > 'Z')) {
      mappings.push_back(parse_heading(line));
    } else if (!mappings.empty()) {
      const std::string_view key = take_until(line, ' ');
      for (const auto& [name, counter] : kCounters) {
        if (key == name) mappings.back().use.*counter = number(line, 10) * 1024;
      }
    }
  }
  return mappings;
}

std::optional<std::vector<Mapping>> read_mappings(pid_t process) {
  return read_list(process, "smaps");
}

std::optional<MemoryUse> read_memory_use(pid_t process) {
  const auto rollup = read_list(process, "smaps_rollup");
  return rollup ? std::optional(rollup->front().use) : std::nullopt;
}

}  // namespace cowherd::kernel
