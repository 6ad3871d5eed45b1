// The stack of marking work. It grows by chunks, which it gives back, so that a deep one leaves no
// private memory behind in a forked child.
#pragma once

#include "collector/block.h"

namespace cowherd::gc {

class WorkStack {
 public:
  WorkStack() { enter(first_, false); }
  WorkStack(const WorkStack&) = delete;
  WorkStack& operator=(const WorkStack&) = delete;
  ~WorkStack() { clear(); }

  [[nodiscard]] bool empty() const { return top_ == first_.work; }
  [[nodiscard]] size_t size() const { return full_chunks_ * kChunkWork + (top_ - chunk_->work); }

  /// False when there is no memory for it, which an empty stack never lacks.
  [[nodiscard]] bool push(Work work) {
    if (top_ == std::end(chunk_->work) && !grow()) [[unlikely]] {
      return false;
    }
    *top_++ = work;
    return true;
  }

  /// The stack is not empty.
  Work pop() {
    const Work work = *--top_;
    if (top_ == chunk_->work && full_chunks_ != 0) [[unlikely]] {
      shrink();
    }
    return work;
  }

  /// Moves about half of the top chunk to `other`: the older half, where larger subgraphs wait.
  void give_half(WorkStack& other) {
    const size_t half = (top_ - chunk_->work + 1) / 2;
    size_t given = 0;
    while (given < half && other.push(chunk_->work[given])) ++given;
    top_ = std::copy(chunk_->work + given, top_, chunk_->work);
    if (top_ == chunk_->work && full_chunks_ != 0) shrink();
  }

  /// Empties the stack, and gives its chunks to the OS.
  void clear() {
    while (full_chunks_ != 0) shrink();
    top_ = first_.work;
    while (spare_ != nullptr) os::unmap(std::exchange(spare_, spare_->below), mapped_bytes());
  }

 private:
  static constexpr size_t kChunkWork = 2047;
  struct Chunk {
    Chunk* below;
    Work work[kChunkWork];
  };
  static size_t mapped_bytes() { return align_up(sizeof(Chunk), os::page_size()); }

  void enter(Chunk& chunk, bool full) {
    chunk_ = &chunk;
    top_ = full ? std::end(chunk.work) : chunk.work;
  }

  [[gnu::noinline]] bool grow() {
    auto* chunk = spare_ != nullptr ? std::exchange(spare_, spare_->below)
                                    : reinterpret_cast<Chunk*>(os::map(mapped_bytes()));
    if (chunk == nullptr) return false;
    chunk->below = chunk_;
    ++full_chunks_;
    enter(*chunk, false);
    return true;
  }

  [[gnu::noinline]] void shrink() {
    Chunk& below = *chunk_->below;
    chunk_->below = std::exchange(spare_, chunk_);
    --full_chunks_;
    enter(below, true);
  }

  Work* top_;
  Chunk* chunk_;
  Chunk* spare_ = nullptr;
  size_t full_chunks_ = 0;
  Chunk first_;
};

}  // namespace cowherd::gc
