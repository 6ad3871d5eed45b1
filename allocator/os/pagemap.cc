#include "allocator/os/pagemap.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "allocator/os/memory.h"

namespace cowherd::os {
namespace {

Pagemap open_pagemap(const char* path) {
  return Pagemap(Descriptor(kernel.open(path, O_RDONLY | O_CLOEXEC)));
}

}  // namespace

Pagemap Pagemap::of_this_process() { return open_pagemap("/proc/thread-self/pagemap"); }

Pagemap Pagemap::of(pid_t process) {
  char path[40];
  std::snprintf(path, sizeof path, "/proc/%d/pagemap", process);
  return open_pagemap(path);
}

bool Pagemap::read(uintptr_t address, std::span<PagemapEntry> entries) const {
  const auto offset = static_cast<off_t>(address / page_size() * sizeof(PagemapEntry));
  return syscall(SYS_pread64, file_.get(), entries.data(), entries.size_bytes(), offset) ==
         static_cast<ssize_t>(entries.size_bytes());
}

}  // namespace cowherd::os
