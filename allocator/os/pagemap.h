// Reads and decodes /proc/PID/pagemap, which says whether each page is present and who maps it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "allocator/os/descriptor.h"

namespace cowherd::os {

struct PagemapEntry {
  uint64_t bits;

  [[nodiscard]] bool present() const { return (bits >> 63 & 1) != 0; }
  [[nodiscard]] bool swapped() const { return (bits >> 62 & 1) != 0; }
  [[nodiscard]] bool file_or_shared() const { return (bits >> 61 & 1) != 0; }
  /// Mapped by this process alone, which does not mean that this process wrote it.
  [[nodiscard]] bool exclusive() const { return (bits >> 56 & 1) != 0; }
  /// What the kernel counts as anonymous private memory.
  [[nodiscard]] bool private_anonymous() const {
    return present() && exclusive() && !file_or_shared();
  }
  /// A write would make the kernel copy the page, or read it back first.
  [[nodiscard]] bool costs_a_copy() const { return swapped() || (present() && !exclusive()); }
};

/// Describes the process that it was opened for, even after a fork: a child opens its own.
class Pagemap {
 public:
  Pagemap() = default;
  explicit Pagemap(Descriptor file) : file_(std::move(file)) {}
  [[nodiscard]] static Pagemap of_this_process();
  [[nodiscard]] static Pagemap of(pid_t process);

  explicit operator bool() const { return static_cast<bool>(file_); }
  [[nodiscard]] int descriptor() const { return file_.get(); }

  /// Fills one entry per OS page, from the page that holds `address`. False when the file could
  /// not be opened, or the process has exited or called exec.
  [[nodiscard]] bool read(uintptr_t address, std::span<PagemapEntry> entries) const;

 private:
  Descriptor file_;
};

}  // namespace cowherd::os
