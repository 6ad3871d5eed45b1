// The functions of <cowherd/counted.h>, and the destruction of objects.
#include <unistd.h>

#include <new>

#include "collector/counted/cycles.h"
#include "collector/last_error.h"

__thread cow::detail::ThreadState cow::detail::cow_counted_state;

namespace cowherd::counted {
namespace {

bool open_heap() {
  if (heap != nullptr) return true;
  const std::optional<gc::Settings> settings = gc::read_settings(nullptr);
  if (!settings) return false;
  if (!page_map.open(settings->page_size)) return gc::fail("cannot create a heap: out of memory");
  alignas(Heap) static std::byte storage[sizeof(Heap)];
  heap = new (storage) Heap(*settings);
  page_map_is_open.store(true, std::memory_order_release);
  return true;
}

cow_type register_type(cow_type& type, const cow_type_info& info, bool is_class) {
  if (!Thread::set_up()) return gc::fail("cannot register a type: out of memory");
  const os::Locked locked(heap_lock);
  if (type == 0 && open_heap()) {
    __atomic_store_n(&type, heap->add_type(info, is_class), __ATOMIC_RELEASE);
  }
  return type;
}

/// `window` is null for an object that the C interface released.
void free_slot(Thread& self, Slot slot, Window* window) {
  if (slot.count().weakly_held() && !slot.weak_count().decrement()) return;
  self.put(slot,
           window != nullptr && slot.block->is_class ? *window : self.window_for(*slot.block));
}

void destroy_now(Thread& self, Slot slot, Window* window);

[[gnu::noinline]] bool put_off(Thread& self, Slot slot) { return self.dying.push(slot); }

void destroy_nested(Thread& self, Slot slot, Window* window) {
  if (self.state.depth < ThreadState::kDeepest || !put_off(self, slot)) {
    destroy_now(self, slot, window);
  }
}

void release_fields(Thread& self, Slot slot) {
  const Window& window = self.window_for(*slot.block);
  for_each_field(slot, [&self, &window](void** field) {
    const void* reference = gc::field_at(gc::load(field));
    const Slot target = window.holds(reference) ? Slot{static_cast<Block*>(window.block),
                                                       window.first + window.index_of(reference)}
                                                : Slot::of(reference);
    if (target && target.count().decrement()) destroy_nested(self, target, nullptr);
  });
}

[[gnu::noinline, gnu::flatten]] void destroy_now(Thread& self, Slot slot, Window* window) {
  const gc::Type& type = *slot.block->type;
  ThreadState& state = self.state;
  const unsigned depth = state.depth++;
  if (type.finalize != nullptr) type.finalize(slot.object());
  if (!slot.block->is_class) release_fields(self, slot);
  state.depth = depth;
  free_slot(self, slot, window);
}

[[gnu::noinline]] void destroy_dying(Thread& self, Window* window) {
  constexpr size_t kFew = 4096;
  size_t most = 0;
  while (!self.dying.empty()) {
    most = std::max(most, self.dying.size());
    const Slot slot = self.dying.back();
    self.dying.pop();
    destroy_now(self, slot, window);
  }
  if (most > kFew) self.dying = {};
}

[[gnu::noinline, gnu::flatten]] void destroy(Slot slot, Window* window) {
  Thread* self = Thread::current();
  if (self == nullptr) return;
  const gc::Type& type = *slot.block->type;
  if (type.finalize == nullptr && !type.has_references()) return free_slot(*self, slot, window);
  if (self->state.depth != 0) return destroy_nested(*self, slot, window);
  enter(*self);
  destroy_now(*self, slot, window);
  if (!self->dying.empty()) destroy_dying(*self, window);
  leave(*self);
}

bool may_collect(const Thread& self) {
  return self.state.depth == 0 && self.state.constructors == 0;
}

size_t collect(Thread& self, bool only_if_due) {
  if (!may_collect(self)) return 0;
  while (!find_garbage(self, only_if_due)) {
    if (only_if_due) return 0;
    usleep(1000);  // Lets the threads at the gate through.
  }
  const size_t found = self.dying.size();
  enter(self);
  destroy_dying(self, nullptr);
  leave(self);
  const os::Locked locked(heap_lock);
  heap->collect_after_growing(1);
  return found;
}

bool heap_is_open() { return page_map_is_open.load(std::memory_order_acquire); }

void empty_shelves(Thread& self) {
  const os::Locked locked(heap_lock);
  self.empty_shelves();
}

[[gnu::noinline]] void collect_if_alone_and_due(Thread& self) {
  const bool due = __libc_single_threaded != 0 && heap_is_open() && heap->collection_due();
  const bool waits = due && !may_collect(self);
  if (waits && !self.collection_waits) empty_shelves(self);
  self.collection_waits = waits;
  if (due) collect(self, true);
}

[[gnu::noinline]] Slot allocate_slowly(Thread& self, cow_type type, size_t bytes) {
  collect_if_alone_and_due(self);
  if (const Slot slot = self.take_from_heap(type, bytes)) return slot;
  if (__libc_single_threaded != 0) collect(self, false);
  empty_shelves(self);
  return self.take_from_heap(type, bytes);
}

[[gnu::always_inline]] inline Slot allocate(Thread& self, cow_type type, size_t bytes,
                                            Supply& supply) {
  if (self.collection_waits && may_collect(self)) collect_if_alone_and_due(self);
  Slot slot = self.take(type, bytes);
  if (!slot) slot = allocate_slowly(self, type, bytes);
  if (!slot) return {};
  if (!self.collection_waits) self.fill(supply, *slot.block);
  slot.count().start();
  return slot;
}

/// The whole slot, since a type's description may cover all of it.
[[gnu::always_inline]] inline void* zeroed(void* object, const Block& block) {
  const size_t size = block.slot_size;
  if (size >= 16 && size <= 32) {
    std::memset(object, 0, 16);
    std::memset(static_cast<std::byte*>(object) + size - 16, 0, 16);
  } else if (!block.type->uninitialized && (block.bin != nullptr || !block.zeroed)) {
    std::memset(object, 0, size);
  }
  return object;
}

/// Calls `call` on the heap, if there is one yet, with nothing left on this thread's shelves.
template <typename Call>
void with_settled_heap(Call call) {
  Thread* self = Thread::current();
  const os::Locked locked(heap_lock);
  if (self != nullptr) self->empty_shelves();
  if (heap != nullptr) call();
}

Thread& this_thread() {
  Thread* self = Thread::current();
  if (self == nullptr) os::fatal("out of memory for a new thread of the counted heap");
  return *self;
}

}  // namespace
}  // namespace cowherd::counted

using namespace cowherd;
using namespace cowherd::counted;

cow_type cow_counted_type_register(const cow_type_info* info) {
  cow_type type = 0;
  return register_type(type, *info, false);
}

void* cow_counted_alloc(cow_type type, size_t bytes) {
  Thread* self = Thread::current();
  if (self == nullptr) return nullptr;
  const SizeClass size_class = size_class_of(bytes);
  Supply& supply = self->supply_for(type, size_class);
  const auto* block = static_cast<const Block*>(supply.block);
  if (supply.slots != 0 && supply.type == type && block->size_class == size_class) {
    return zeroed(supply.take(), *block);
  }
  const Slot slot = allocate(*self, type, bytes, supply);
  return slot ? zeroed(slot.object(), *slot.block) : nullptr;
}

void* cow_retain(void* object) {
  const Slot slot = Slot::of(object);
  if (slot && !slot.count().increment()) {
    os::fatal("cow_retain: the %s at %p has died", slot.block->type->name, object);
  }
  return object;
}

void cow_release(void* object) {
  const Slot slot = Slot::of(object);
  if (slot && slot.count().decrement()) destroy(slot, nullptr);
}

size_t cow_reference_count(const void* object) {
  const Slot slot = Slot::of(object);
  return slot ? slot.count().value() : 0;
}

cow_counted_weak* cow_counted_weak_new(void* object) {
  if (const Slot slot = Slot::of(object)) {
    slot.weak_count().increment(true);
    if (slot.count().set_weakly_held()) slot.weak_count().increment();
  }
  return static_cast<cow_counted_weak*>(object);
}

cow_counted_weak* cow_counted_weak_copy(cow_counted_weak* weak) {
  if (const Slot slot = Slot::of(weak)) slot.weak_count().increment();
  return weak;
}

void cow_counted_weak_free(cow_counted_weak* weak) {
  const Slot slot = Slot::of(weak);
  if (!slot || !slot.weak_count().decrement()) return;
  if (Thread* self = Thread::current()) self->put(slot, self->window_for(*slot.block));
}

void* cow_counted_weak_lock(cow_counted_weak* weak) {
  const Slot slot = Slot::of(weak);
  return !slot || slot.count().increment() ? weak : nullptr;
}

void cow_counted_enter() { enter(this_thread()); }

void cow_counted_leave() {
  Thread& self = this_thread();
  if (self.scopes == 0) os::fatal("cow_counted_leave without cow_counted_enter");
  leave(self);
  if (self.scopes == 0 && heap_is_open() && heap->collection_due()) collect(self, true);
}

size_t cow_counted_collect() { return heap_is_open() ? collect(this_thread(), false) : 0; }

void cow_counted_trim() {
  with_settled_heap([] { heap->trim(); });
}

cow_counted_stats cow_counted_heap_stats() {
  cow_counted_stats stats{};
  with_settled_heap([&] { stats = heap->stats(); });
  return stats;
}

namespace cow::detail {

cow_type cow_counted_class_register(cow_type* type, const cow_type_info* info) {
  return register_type(*type, *info, true);
}

void* cow_counted_class_alloc(cow_type type, size_t bytes, Supply* supply) {
  Thread* self = Thread::current();
  const counted::Slot slot = self != nullptr ? allocate(*self, type, bytes, *supply) : Slot{};
  return slot ? slot.object() : nullptr;
}

void cow_counted_class_release(void* object, Window* window) {
  const counted::Slot slot = counted::Slot::of(object);
  if (slot && slot.count().decrement()) destroy(slot, window);
}

void cow_counted_class_free(void* object, Window* window) {
  const counted::Slot slot = counted::Slot::of(object);
  if (slot.count().value() != 0 && !slot.count().decrement()) {
    os::fatal("a constructor of %s threw, and left a Counted to its object",
              slot.block->type->name);
  }
  free_slot(this_thread(), slot, window);
}

}  // namespace cow::detail
