// Where descriptors live. They are never unmapped or put to another use while the heap lives, so a
// stale pointer to one is safe to read, and a walk over them survives any change to the heap.
#pragma once

#include <cstring>

#include "allocator/span.h"

namespace cowherd {

class SpanPool {
  struct Chunk {
    Chunk* next;
    size_t used;
  };
  static constexpr size_t kChunkBytes = 256 * kKiB;
  static constexpr size_t kFirstOffset = 128;

 public:
  /// Visits each span that is in use from the walk's start until its turn, and perhaps newer ones.
  class Cursor {
   public:
    Cursor() = default;
    explicit Cursor(const SpanPool& pool) : chunk_(pool.chunks_), stride_(pool.stride_) {}

    /// Null at the end.
    Span* next() {
      for (; chunk_ != nullptr; chunk_ = chunk_->next, offset_ = kFirstOffset) {
        while (offset_ < chunk_->used) {
          Span* span = span_at(chunk_, offset_);
          offset_ += stride_;
          if (span->state == SpanState::kInUse) return span;
        }
      }
      return nullptr;
    }

   private:
    Chunk* chunk_ = nullptr;
    size_t stride_ = 0;
    size_t offset_ = kFirstOffset;
  };

  explicit SpanPool(size_t descriptor_bytes) : stride_(descriptor_bytes) {}
  SpanPool(const SpanPool&) = delete;
  SpanPool& operator=(const SpanPool&) = delete;
  ~SpanPool() {
    while (chunks_ != nullptr) os::unmap(std::exchange(chunks_, chunks_->next), kChunkBytes);
  }

  /// Makes sure that the next `count` calls of `take` succeed.
  [[nodiscard]] bool reserve(size_t count) {
    while (spare_count_ < count) {
      if (chunks_ == nullptr || chunks_->used + stride_ > kChunkBytes) {
        auto* chunk = reinterpret_cast<Chunk*>(os::map_sparse(kChunkBytes));
        if (chunk == nullptr) return false;
        *chunk = {.next = chunks_, .used = kFirstOffset};
        chunks_ = chunk;
      }
      give_back(*span_at(chunks_, chunks_->used));
      chunks_->used += stride_;
    }
    return true;
  }

  Span& take() {
    --spare_count_;
    return *std::exchange(spare_, spare_->next);
  }

  void give_back(Span& span) {
    span.state = SpanState::kSpare;
    span.next = std::exchange(spare_, &span);
    ++spare_count_;
  }

  void clear_client_fields(Span& span) const {
    std::memset(reinterpret_cast<std::byte*>(&span) + sizeof(Span), 0, stride_ - sizeof(Span));
  }

 private:
  static Span* span_at(Chunk* chunk, size_t offset) {
    return reinterpret_cast<Span*>(reinterpret_cast<std::byte*>(chunk) + offset);
  }

  size_t stride_;
  Chunk* chunks_ = nullptr;
  Span* spare_ = nullptr;
  size_t spare_count_ = 0;
};

}  // namespace cowherd
