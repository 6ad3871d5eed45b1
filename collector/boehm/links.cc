#include "collector/boehm/links.h"

#include "allocator/os/fatal.h"
#include "collector/visitor.h"

namespace cowherd::gc::boehm {
namespace {

uintptr_t checked(void** link) {
  if (link == nullptr || address_of(link) % kWordBytes != 0) {
    os::fatal("the disappearing link %p is null or not aligned", static_cast<void*>(link));
  }
  return address_of(link);
}

}  // namespace

Result Links::add(void** link, const void* target) {
  if (AddressTable::Entry* entry = targets_.find(checked(link))) {
    entry->value = address_of(target);
    return kDuplicate;
  }
  return targets_.insert(address_of(link), address_of(target)) ? kSuccess : kNoMemory;
}

Result Links::move(void** link, void** new_link) {
  AddressTable::Entry* entry = targets_.find(address_of(link));
  if (entry == nullptr) return kNotFound;
  if (new_link == link) return kSuccess;
  if (targets_.find(checked(new_link)) != nullptr) return kDuplicate;
  const uintptr_t target = entry->value;
  targets_.erase(*entry);
  targets_.insert(address_of(new_link), target);  // It has just been made room for.
  return kSuccess;
}

bool Links::remove(void** link) {
  AddressTable::Entry* entry = targets_.find(address_of(link));
  if (entry != nullptr) targets_.erase(*entry);
  return entry != nullptr;
}

void Links::clear_if_target_died(const Space& space) {
  targets_.erase_if([&](uintptr_t link, uintptr_t target) {
    if (!is_dead(space, target)) return false;
    *field_at(link) = nullptr;
    return true;
  });
}

void Links::forget_if_holder_died(const Space& space) {
  targets_.erase_if([&](uintptr_t link, uintptr_t) { return is_dead(space, link); });
}

}  // namespace cowherd::gc::boehm
