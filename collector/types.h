// The registered types: where each holds references, and the bins of its pages.
#pragma once

#include <cowherd/gc.h>

#include <array>

#include "allocator/bin.h"
#include "allocator/side_pool.h"
#include "allocator/size_class.h"
#include "collector/mapped_vector.h"

namespace cowherd::gc {

inline constexpr size_t kWordBytes = sizeof(void*);
inline constexpr size_t kNowhere = SIZE_MAX;

struct Type {
  cow_type id;
  const char* name;
  uint64_t mask;     ///< No bit of it lies in the tail.
  size_t tail_from;  ///< The offset from which every word is a reference, or kNowhere.
  cow_trace trace;
  void (*finalize)(void* object);
  bool conservative;
  bool no_barriers;  ///< Only a type with references has this.
  bool uninitialized;
  bool immovable;
  std::array<Bin*, kSizeClasses> bins;

  [[nodiscard]] bool has_references() const {
    return mask != 0 || tail_from != kNowhere || trace != nullptr || conservative;
  }
};

/// Not thread-safe. A Type stays where it is, and only its bins change.
class Types {
 public:
  static constexpr size_t kMostTypes = UINT16_MAX;
  static constexpr size_t kLargestHeader = 32 * kKiB;

  /// Returns 0 and sets the last error when it refuses.
  [[nodiscard]] cow_type add(const cow_type_info& info);

  /// The same, unless a type has been added under this key before.
  [[nodiscard]] cow_type add_once(uint32_t key, const cow_type_info& info);

  [[nodiscard]] bool has(cow_type type) const { return type - 1 < types_.size(); }
  Type& operator[](cow_type type) const { return *types_[type - 1]; }
  /// One more than the highest type.
  [[nodiscard]] size_t limit() const { return types_.size() + 1; }

  /// Made when first asked for; null if that fails.
  [[nodiscard]] Bin* bin(Type& type, SizeClass size_class);

  void verify() const;

 private:
  SidePool memory_;
  MappedVector<Type*> types_;
  MappedVector<cow_type> by_key_;
};

}  // namespace cowherd::gc
