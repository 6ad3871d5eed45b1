// A file's pages, mapped for as long as the object lives.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

#include "allocator/os/descriptor.h"

namespace cowherd::recording {

struct Unmap {
  size_t bytes = 0;
  void operator()(void* start) const { munmap(start, bytes); }
};

template <class Layout>
using SharedMemory = std::unique_ptr<Layout, Unmap>;

/// Null on failure, with the reason in errno.
template <class Layout>
SharedMemory<Layout> map_shared(const os::Descriptor& file, size_t bytes = sizeof(Layout)) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return {start != MAP_FAILED ? static_cast<Layout*>(start) : nullptr, Unmap{bytes}};
}

}  // namespace cowherd::recording
