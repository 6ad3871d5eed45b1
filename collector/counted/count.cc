#include "collector/counted/count.h"

#include "allocator/os/fatal.h"
#include "collector/address_table.h"

namespace cowherd::counted {
namespace {

/// By the address of the Count. If there was no memory for its entry, a spilled count is endless.
/// Never destroyed, since objects are released during exit.
constinit union Overflow {
  constexpr Overflow() : table() {}
  ~Overflow() {}
  gc::AddressTable table;
} overflow;

}  // namespace

constinit os::Mutex overflow_lock;

uint16_t Count::spill() {
  const os::Locked locked(overflow_lock);
  uint16_t word = word_.load();
  if ((word & kHeld) != kHeld || !replace(word, (word - kBatch) | kSpilled)) return word;
  if ((word & kSpilled) == 0) {
    overflow.table.insert(address_of(this), kBatch);
  } else if (auto* entry = overflow.table.find(address_of(this))) {
    entry->value += kBatch;
  }
  return word_.load();
}

uint16_t Count::borrow() {
  const os::Locked locked(overflow_lock);
  uint16_t word = word_.load();
  auto* entry = overflow.table.find(address_of(this));
  const uint16_t drained = entry != nullptr && entry->value == kBatch ? kSpilled : 0;
  if ((word & (kSpilled | kHeld)) != (kSpilled | 1) || !replace(word, word + kBatch - drained)) {
    return word;
  }
  if (entry != nullptr && (entry->value -= kBatch) == 0) overflow.table.erase(*entry);
  return word_.load();
}

size_t Count::value_with_overflow() const {
  const os::Locked locked(overflow_lock);
  const uint16_t word = word_.load();
  if ((word & kSpilled) == 0) return word & kHeld;
  const auto* entry = overflow.table.find(address_of(this));
  return entry != nullptr ? entry->value + (word & kHeld) : PTRDIFF_MAX;
}

void Count::clear() {
  if ((word_.fetch_and(kWeaklyHeld) & kSpilled) == 0) return;
  const os::Locked locked(overflow_lock);
  if (auto* entry = overflow.table.find(address_of(this))) overflow.table.erase(*entry);
}

void Count::released_too_often() {
  os::fatal("a counted object, or a weak reference to one, was released more often than retained");
}

}  // namespace cowherd::counted
