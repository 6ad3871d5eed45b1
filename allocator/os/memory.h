// The one place that maps memory. Nothing here allocates, and nothing here changes errno.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace cowherd {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

/// `alignment` is a power of two.
constexpr uintptr_t align_down(uintptr_t value, size_t alignment) {
  return value & ~(alignment - 1);
}
constexpr uintptr_t align_up(uintptr_t value, size_t alignment) {
  return align_down(value + alignment - 1, alignment);
}
inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace cowherd

namespace cowherd::os {

/// The calls that reach the kernel, each with the contract of its libc namesake. Tests replace
/// them to fail a call or to simulate larger pages. Each library has its own copy.
struct Kernel {
  int (*getpagesize)();
  void* (*mmap)(void* address, size_t bytes, int protection, int flags, int file, off_t offset);
  int (*munmap)(void* address, size_t bytes);
  void* (*mremap)(void* address, size_t bytes, size_t new_bytes, int flags, void* new_address);
  int (*madvise)(void* address, size_t bytes, int advice);
  int (*open)(const char* path, int flags);
};
extern Kernel kernel;

inline size_t page_size() { return kernel.getpagesize(); }

/// Zeroed private memory, or null. `bytes` is a multiple of the page size.
[[nodiscard]] std::byte* map(size_t bytes);
/// The same, for a table of which little is touched: one write never makes a huge page resident.
[[nodiscard]] std::byte* map_sparse(size_t bytes);
/// The same as `map`, at a multiple of `alignment`.
[[nodiscard]] std::byte* map_aligned(size_t bytes, size_t alignment);
void unmap(void* start, size_t bytes);

/// Grows or shrinks a mapping, and moves its pages without copying them if it must. Null on
/// failure.
[[nodiscard]] std::byte* remap(void* start, size_t bytes, size_t new_bytes);
/// Moves pages into a new mapping. The old addresses stay mapped, and read as zero. Null on
/// failure.
[[nodiscard]] std::byte* move_out(void* start, size_t bytes);

/// Gives the pages back and keeps the addresses, which then read as zero. False when the kernel
/// refuses, as it does for locked memory: the contents are then unchanged.
bool purge(void* start, size_t bytes);
/// Faults pages in with one call. Only a hint.
void populate(void* start, size_t bytes);
/// Asks for transparent huge pages, or for none. Only a hint.
void prefer_huge_pages(void* start, size_t bytes, bool wanted);

/// An owned mapping.
class Mapping {
 public:
  constexpr Mapping() = default;
  /// Empty when the memory cannot be had.
  explicit Mapping(size_t bytes) : bytes_(align_up(bytes, page_size())), start_(map(bytes_)) {}
  Mapping(Mapping&& other) noexcept
      : bytes_(other.bytes_), start_(std::exchange(other.start_, nullptr)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(start_, other.start_);
    return *this;
  }
  ~Mapping() {
    if (start_ != nullptr) unmap(start_, bytes_);
  }

  explicit operator bool() const { return start_ != nullptr; }
  [[nodiscard]] std::byte* data() const { return start_; }
  [[nodiscard]] size_t size() const { return start_ != nullptr ? bytes_ : 0; }

 private:
  size_t bytes_ = 0;
  std::byte* start_ = nullptr;
};

}  // namespace cowherd::os
