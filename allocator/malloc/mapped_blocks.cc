#include "allocator/malloc/mapped_blocks.h"

#include <cstring>

#include "allocator/malloc/misuse.h"

namespace cowherd::dropin {
namespace {

void* map_with(size_t bytes, void* contents, size_t old_bytes, bool movable) {
  if (void* moved = movable ? os::move_out(contents, old_bytes) : nullptr) {
    if (void* grown = os::remap(moved, old_bytes, bytes)) return grown;
    std::memcpy(contents, moved, old_bytes);
    os::unmap(moved, old_bytes);
    return nullptr;
  }
  void* start = os::map_sparse(bytes);
  return start != nullptr ? std::memcpy(start, contents, old_bytes) : nullptr;
}

}  // namespace

void* MappedBlocks::create(size_t bytes, void* contents, size_t old_bytes, bool movable) {
  const os::Locked locked(mutex_);
  auto* record = static_cast<Record*>(records_.allocate(sizeof(Record)));
  if (record == nullptr) return nullptr;
  void* start = map_with(bytes, contents, old_bytes, movable);
  start != nullptr ? insert(*record, start, bytes) : records_.release(record, sizeof(Record));
  return start;
}

size_t MappedBlocks::size_of(const void* block) {
  const os::Locked locked(mutex_);
  return link_to(block)->bytes;
}

void* MappedBlocks::resize(void* block, size_t bytes) {
  const os::Locked locked(mutex_);
  void* start = os::remap(block, link_to(block)->bytes, bytes);
  if (start != nullptr) insert(remove(block), start, bytes);
  return start;
}

void MappedBlocks::release(void* block) {
  const os::Locked locked(mutex_);
  Record& record = remove(block);
  os::unmap(block, record.bytes);
  records_.release(&record, sizeof(Record));
}

size_t MappedBlocks::total_bytes() {
  const os::Locked locked(mutex_);
  return total_bytes_;
}

MappedBlocks::Record*& MappedBlocks::chain_of(const void* block) {
  return chains_[address_of(block) % chains_.size()];
}

MappedBlocks::Record*& MappedBlocks::link_to(const void* block) {
  for (Record** link = &chain_of(block); *link != nullptr; link = &(*link)->next) {
    if ((*link)->start == block) return *link;
  }
  mutex_.unlock();  // The program's handler of SIGABRT may fork.
  misuse::not_allocated(block);
}

void MappedBlocks::insert(Record& record, void* start, size_t bytes) {
  record = {.next = chain_of(start), .start = start, .bytes = bytes};
  chain_of(start) = &record;
  total_bytes_ += bytes;
}

MappedBlocks::Record& MappedBlocks::remove(const void* block) {
  Record*& link = link_to(block);
  total_bytes_ -= link->bytes;
  return *std::exchange(link, link->next);
}

}  // namespace cowherd::dropin
