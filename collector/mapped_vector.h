// A growing array that never calls malloc, and says so when it cannot grow.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "allocator/os/memory.h"

namespace cowherd::gc {

template <typename T>
class MappedVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  [[nodiscard]] T* begin() const { return reinterpret_cast<T*>(memory_.data()); }
  [[nodiscard]] T* end() const { return begin() + size_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return begin()[index]; }
  [[nodiscard]] T& back() const { return end()[-1]; }

  /// Makes sure that the next `count` pushes succeed.
  [[nodiscard]] bool reserve_more(size_t count) {
    const size_t needed = (size_ + count) * sizeof(T);
    if (needed <= memory_.size()) return true;
    os::Mapping larger(std::max(needed, 2 * memory_.size()));
    if (!larger) return false;
    if (size_ != 0) std::memcpy(larger.data(), begin(), size_ * sizeof(T));
    memory_ = std::move(larger);
    return true;
  }

  bool push(const T& value) {
    if (!reserve_more(1)) return false;
    begin()[size_++] = value;
    return true;
  }

  void pop() { --size_; }
  void clear() { size_ = 0; }

  /// Calls `remove` once for each element, in order.
  template <typename Predicate>
  void erase_if(Predicate remove) {
    size_t kept = 0;
    for (const T value : *this) {
      if (!remove(value)) begin()[kept++] = value;
    }
    size_ = kept;
  }

 private:
  os::Mapping memory_;
  size_t size_ = 0;
};

}  // namespace cowherd::gc
