// Memory for bitmaps and other side tables, packed densely and away from object pages.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "allocator/os/memory.h"

namespace cowherd {

/// Each block exists once in each of the pool's planes, a fixed distance apart. A table that is
/// rewritten often and one that seldom changes thus never share an OS page. Not thread-safe.
class SidePool {
 public:
  static constexpr size_t kPlaneBytes = 512 * kKiB;
  static constexpr size_t kLargestBlock = kPlaneBytes / 2;

  constexpr explicit SidePool(size_t planes = 1) : planes_(planes) {}
  SidePool(const SidePool&) = delete;
  SidePool& operator=(const SidePool&) = delete;
  ~SidePool();

  /// A block that is zero in every plane, or null. It is aligned to its size, up to a cache line.
  [[nodiscard]] void* allocate(size_t bytes);
  /// The block must be zero again in every plane but the first.
  void release(void* block, size_t bytes);

  /// Moves the blocks in use together, and gives the OS the rest. `for_each_block(move)` calls
  /// `move(pointer, bytes)` for each. Short of memory, it leaves them where they are.
  template <typename ForEachBlock>
  void repack(ForEachBlock for_each_block) {
    SidePool packed(planes_);
    bool fits = true;
    Link* reserved = nullptr;
    Link** last = &reserved;
    for_each_block([&](auto*& /*block*/, size_t bytes) {
      fits = fits && (*last = static_cast<Link*>(packed.allocate(bytes))) != nullptr;
      if (fits) last = &(*last)->next;
    });
    if (!fits) return;
    for_each_block([&]<typename T>(T*& block, size_t bytes) {
      block = static_cast<T*>(copy_planes(block, std::exchange(reserved, reserved->next), bytes));
    });
    swap(packed);
  }

  static uint64_t* in_plane(uint64_t* block, size_t plane) {
    return block + plane * (kPlaneBytes / sizeof(uint64_t));
  }
  /// Gives the OS the pages of a plane that is all zero.
  void purge_plane(size_t plane);

  [[nodiscard]] size_t mapped_bytes() const { return chunk_count_ * planes_ * kPlaneBytes; }

 private:
  struct Link {
    Link* next;
  };

  void* copy_planes(void* from, void* to, size_t bytes) const;
  void swap(SidePool& other);

  size_t planes_;
  std::array<Link*, 19> free_{};  ///< By the logarithm of the size.
  Link* chunks_ = nullptr;
  size_t chunk_count_ = 0;
  size_t chunk_used_ = kPlaneBytes;
};

}  // namespace cowherd
