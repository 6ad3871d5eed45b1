#include "allocator/side_pool.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "allocator/os/fatal.h"

namespace cowherd {
namespace {

constexpr size_t kCacheLine = 64;

int order_of(size_t bytes) { return std::bit_width(std::max<size_t>(bytes, 8) - 1); }

}  // namespace

SidePool::~SidePool() {
  while (chunks_ != nullptr) {
    os::unmap(std::exchange(chunks_, chunks_->next), planes_ * kPlaneBytes);
  }
}

void* SidePool::allocate(size_t bytes) {
  COWHERD_ASSERT(bytes <= kLargestBlock);
  const int order = order_of(bytes);
  if (Link* block = free_[order]) {
    free_[order] = block->next;
    return std::memset(block, 0, bytes);
  }
  const size_t size = size_t{1} << order;
  size_t offset = align_up(chunk_used_, std::min(size, kCacheLine));
  if (offset + size > kPlaneBytes) {
    auto* chunk = reinterpret_cast<Link*>(os::map_sparse(planes_ * kPlaneBytes));
    if (chunk == nullptr) return nullptr;
    chunk->next = std::exchange(chunks_, chunk);
    ++chunk_count_;
    offset = kCacheLine;
  }
  chunk_used_ = offset + size;
  return reinterpret_cast<std::byte*>(chunks_) + offset;
}

void SidePool::release(void* block, size_t bytes) {
  auto* link = static_cast<Link*>(block);
  link->next = std::exchange(free_[order_of(bytes)], link);
}

void* SidePool::copy_planes(void* from, void* to, size_t bytes) const {
  for (size_t plane = 0; plane < planes_; ++plane) {
    const uint64_t* source = in_plane(static_cast<uint64_t*>(from), plane);
    uint64_t* target = in_plane(static_cast<uint64_t*>(to), plane);
    // A plane that is all zero is not resident, and stays so.
    if (std::memcmp(target, source, bytes) != 0) std::memcpy(target, source, bytes);
  }
  return to;
}

void SidePool::swap(SidePool& other) {
  std::swap(free_, other.free_);
  std::swap(chunks_, other.chunks_);
  std::swap(chunk_count_, other.chunk_count_);
  std::swap(chunk_used_, other.chunk_used_);
}

void SidePool::purge_plane(size_t plane) {
  COWHERD_CHECK(plane != 0 && plane < planes_);
  for (Link* chunk = chunks_; chunk != nullptr; chunk = chunk->next) {
    os::purge(reinterpret_cast<std::byte*>(chunk) + plane * kPlaneBytes, kPlaneBytes);
  }
}

}  // namespace cowherd
