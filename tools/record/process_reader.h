// One process's files in /proc. They are opened at its birth: the kernel checks permission then,
// so they go on working after it changes user, and never describe a later holder of its pid.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "allocator/os/pagemap.h"
#include "tools/analyse/member.h"
#include "tools/kernel/smaps.h"

namespace cowherd::recording {

/// The program that a process runs now. After exec it takes a new reader.
class ProcessReader {
 public:
  struct Counters {
    bool has_memory = false;  ///< False from early in its exit.
    uint64_t faults = 0;
    uint64_t resident_bytes = 0;
  };

  explicit ProcessReader(pid_t process);

  /// False if it had changed user already, or forbidden inspection.
  [[nodiscard]] bool can_read_pages() const { return static_cast<bool>(pagemap_); }
  /// Turns false before the first of its pages is released by exit or exec.
  [[nodiscard]] bool runs_same_program() const;

  /// Anybody may read these. Empty once the process has been reaped.
  [[nodiscard]] std::optional<Counters> counters() const;
  [[nodiscard]] uint64_t peak_resident_bytes() const;

  [[nodiscard]] std::vector<kernel::Mapping> mappings() const;
  [[nodiscard]] std::optional<kernel::MemoryUse> memory_use() const;
  [[nodiscard]] std::optional<analyse::Scan> scan(bool may_have_huge_pages) const;
  /// Unlike process_vm_readv, this leaves a shared page shared.
  bool read_page(analyse::PageNumber page, std::span<std::byte> bytes) const;

  /// Whether the kernel has PAGEMAP_SCAN (Linux 6.7), which finds huge pages and skips empty space.
  [[nodiscard]] static bool kernel_finds_ranges();

 private:
  bool read_pages(analyse::Range range, analyse::Scan& scan) const;

  os::Pagemap pagemap_;
  os::Descriptor memory_;
  os::Descriptor maps_;
  os::Descriptor rollup_;
  os::Descriptor stat_;
  os::Descriptor status_;
};

}  // namespace cowherd::recording
