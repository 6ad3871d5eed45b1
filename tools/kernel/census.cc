#include "tools/kernel/census.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <future>
#include <system_error>
#include <thread>

namespace cowherd::kernel {
namespace {

constexpr size_t kMostThreads = 4;

void read_member(Member& member) {
  const ProcessStatus& status = member.relative.status;
  member.command = read_command(status.pid);
  if (member.command.empty()) member.command = status.name;
  if (const auto mappings = read_mappings(status.pid)) {
    for (const Mapping& mapping : *mappings) member.use.add(mapping);
  } else if (errno == ENOENT || errno == ESRCH || status.state == 'Z') {
    member.problem = "it has ended, or has no memory of its own";
  } else if (errno == EACCES || errno == EPERM) {
    member.problem = "permission denied; run as its user or as root";
  } else {
    member.problem = std::generic_category().message(errno);
  }
}

/// Nearly all the time goes into the kernel's walks of page tables, which run side by side.
void read_members(std::vector<Member>& members) {
  std::atomic<size_t> next = 0;
  const auto read_some = [&] {
    for (size_t i = 0; (i = next++) < members.size();) read_member(members[i]);
  };
  std::vector<std::future<void>> readers(
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads) - 1);
  for (auto& reader : readers) reader = std::async(read_some);
  read_some();
  for (auto& reader : readers) reader.get();
}

}  // namespace

MappingKind kind_of(const Mapping& mapping) {
  const std::string& name = mapping.name;
  if (name == "[heap]") return MappingKind::kHeap;
  if (name == "[stack]") return MappingKind::kStack;
  if (mapping.shared) {
    const bool in_memory = !name.starts_with('/') || name.starts_with("/dev/") ||
                           name.starts_with("/SYSV") || name.starts_with("/memfd:");
    return in_memory ? MappingKind::kSharedMemory : MappingKind::kFile;
  }
  if (!name.starts_with('/')) return MappingKind::kAnonymous;
  // Relocated tables are read-only by now, but no longer the file's own pages.
  return mapping.writable || mapping.use.anonymous != 0 ? MappingKind::kData : MappingKind::kFile;
}

void UseByKind::add(const Mapping& mapping) {
  kinds[static_cast<size_t>(kind_of(mapping))] += mapping.use;
  total += mapping.use;
}

UseByKind& UseByKind::operator+=(const UseByKind& other) {
  for (size_t kind = 0; kind < kinds.size(); ++kind) kinds[kind] += other.kinds[kind];
  total += other.total;
  return *this;
}

UseByKind Census::total() const {
  UseByKind sum;
  for (const Member& member : members) sum += member.use;
  return sum;
}

std::optional<uint64_t> Census::worker_cost() const {
  std::vector<const MemoryUse*> forked;
  uint64_t largest = 0;
  for (const Member& member : members) {
    if (member.relative.depth == 0 || !member.relative.status.forked_without_exec) continue;
    forked.push_back(&member.use.total);
    largest = std::max(largest, member.use.total.resident);
  }
  // Subshells and loggers are forked too, but are far smaller than workers.
  std::erase_if(forked, [&](const MemoryUse* use) { return use->resident <= largest / 4; });
  if (forked.empty()) return std::nullopt;
  std::sort(forked.begin(), forked.end(),
            [](const MemoryUse* a, const MemoryUse* b) { return a->unshared() < b->unshared(); });
  return forked[forked.size() / 2]->unshared();
}

std::optional<Census> take_census(pid_t root) {
  Census census{.memory_limit_bytes = memory_limit(root)};
  for (Relative& relative : read_family(root)) {
    if (relative.status.pid != getpid()) census.members.push_back({std::move(relative)});
  }
  if (census.members.empty()) return std::nullopt;
  read_members(census.members);
  return census;
}

}  // namespace cowherd::kernel
