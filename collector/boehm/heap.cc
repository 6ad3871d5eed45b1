#include "collector/boehm/heap.h"

#include <cstring>

#include "allocator/os/fatal.h"
#include "allocator/os/keep_errno.h"
#include "collector/boehm/stacks.h"

namespace cowherd::gc::boehm {
namespace {

constexpr size_t kCollectionsPerTrim = 8;

void scan_by_descriptor(void* object, cow_visitor* visitor) {
  heap().kinds().scan(heap().space().slot_at(address_of(object)), static_cast<Visitor&>(*visitor));
}

/// Marking leaves addresses below the stack pointer, which the gaps in later frames would expose.
[[gnu::noinline]] void wipe_stack() {
  char frame[2 * kKiB];
  explicit_bzero(frame, sizeof frame);
}

}  // namespace

Heap::Heap(const Settings& settings)
    : settings_(settings),
      stats_file_(settings.stats_file),
      space_(settings_),
      kinds_(space_.types(), scan_by_descriptor),
      collector_(
          settings_, space_,
          {[](void* self, Visitor& visitor) { static_cast<Heap*>(self)->visit_roots(visitor); },
           this,
           [](void* self, Marker& marker) { static_cast<Heap*>(self)->after_marking(marker); }}),
      shared_supply_(false),
      least_step_(settings.growth_step),
      effort_{.scanned_bytes = settings.initial_size} {}

Usage Heap::usage() {
  const PageHeap& pages = space_.pages();
  const size_t resident = pages.used_bytes() + pages.dirty_bytes();
  const size_t limit = settings_.heap_limit != 0 ? settings_.heap_limit : SIZE_MAX;
  const size_t size = std::min(std::max(resident, collector_.policy().capacity()), limit);
  const size_t mapped = pages.segments().total_bytes();
  return {.heap_bytes = size,
          .free_bytes = size - std::min(size, pages.used_bytes()),
          .unmapped_bytes = mapped - std::min(mapped, size),
          .bytes_since_collection = collector_.policy().allocated(),
          .total_bytes = total_bytes_};
}

void Heap::expand(size_t bytes) {
  settings_.initial_size = usage().heap_bytes + bytes;
  effort_.scanned_bytes += bytes;  // A guess, until the next collection.
  collector_.policy().resize(space_.kept_bytes(), false);
}

void Heap::charge(size_t bytes) {
  collector_.policy().charge(bytes);
  total_bytes_ += bytes;
}

void* Heap::allocate(Kind kind, size_t bytes) {
  if (settings_.stress != 0 && ++allocations_ % settings_.stress == 0) collect(false);
  Thread* self = this_thread;
  const bool large = bytes > largest_slot_size(space_.pages().page_size());
  if (self != nullptr && !large) {
    self->begin_allocating();
    if (void* object = self->end_allocating(self->take(kind, size_class_of(bytes)))) return object;
  }
  if (bytes > PageHeap::kLargestRequest) return nullptr;

  Supply& supply = self != nullptr ? *self : shared_supply_;
  void* object = nullptr;
  bool collected = false;
  {
    const os::Locked locked(lock_);
    if (!space_.types().has(type_of(kind))) os::fatal("%u is not a kind of object", kind);
    charge(supply.take_uncharged() + (large ? bytes : 0));
    if (large) largest_request_ = std::max(largest_request_, bytes);
    const uintptr_t before = GC_gc_no;
    if (collector_.policy().collection_due()) {
      collect_locked();
      if (large && GC_gc_no != before) collector_.policy().charge(bytes);
    }
    object = allocate_locked(supply, kind, bytes, false);
    if (object == nullptr) {
      collect_locked();
      object = allocate_locked(supply, kind, bytes, true);
    }
    collected = GC_gc_no != before;
  }
  if (collected) after_collection();
  return object;
}

void* Heap::allocate_locked(Supply& supply, Kind kind, size_t bytes, bool last_resort) {
  Type& type = space_.types()[type_of(kind)];
  if (bytes <= largest_slot_size(space_.pages().page_size())) {
    const SizeClass size_class = size_class_of(bytes);
    if (void* object = supply.take(kind, size_class)) return object;
    return supply.renew(space_, type, size_class, last_resort) ? supply.take(kind, size_class)
                                                               : nullptr;
  }
  Block* block = space_.take_large(type, align_up(bytes, os::page_size()));
  if (block == nullptr) return nullptr;
  make_ready(*block, {0, 1});
  profiling::allocating_large(*block, type);
  space_.give_back(*block);
  return field_at(block->start);
}

void Heap::free(Block& block, void* object) {
  const os::Locked locked(lock_);
  if (block.bin != nullptr) {
    freed_.push(address_of(object));
  } else {
    collector_.policy().refund(block.slot_size);
    profiling::freeing({&block, 0});
    space_.free({&block, 0});
  }
}

void Heap::collect(bool returning_memory) {
  {
    const os::Locked locked(lock_);
    if (GC_dont_gc != 0) return;
    collect_locked(returning_memory);
  }
  after_collection();
}

bool Heap::collect_if_due() {
  {
    const os::Locked locked(lock_);
    if (GC_dont_gc != 0 || !collector_.policy().collection_due()) return false;
    collect_locked();
  }
  after_collection();
  return true;
}

void Heap::collect_locked(bool returning_memory) {
  if (GC_dont_gc != 0) return;
  const os::KeepErrno keep;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  if (on_collection_start != nullptr) on_collection_start();
  // libgc promises a program without threads that its mark procedures run on one thread.
  const bool shared =
      is_worth_sharing(effort_, threads_allowed) && (threads_allowed || !kinds_.has_procedures());
  collector_.team().set_resting(!shared);
  if (shared) collector_.team().start_early();
  // A thread that is not registered has no roots, but the one that collects gets the benefit.
  const StackBounds visitor_stack = this_thread == nullptr ? find_own_stack() : StackBounds{};
  with_registers_saved([&](uintptr_t stack_pointer) {
    if (this_thread != nullptr && !this_thread->blocked) this_thread->stack_pointer = stack_pointer;
    unregistered_stack_ = visitor_stack.holds(stack_pointer)
                              ? StackBounds{stack_pointer, visitor_stack.end}
                              : StackBounds{};
    with_libraries_held([&] {
      collector_.journal().pause_began(now_ns());
      world.stop_others();
      collect_while_stopped();
      world.resume_others();
      collector_.journal().pause_ended();
    });
  });
  // Sweeping reads no object, so doing it all at once is quick, and tells how much is live.
  const size_t capacity = collector_.policy().capacity();
  collector_.sweep_some(SIZE_MAX);
  resize(returning_memory ? 0 : capacity);
  if (returning_memory) {
    space_.trim(0);
  } else if (GC_gc_no % kCollectionsPerTrim == 0) {
    // A large object overshoots the capacity, and needs its pages in one piece.
    space_.trim(collector_.policy().bytes_worth_keeping() + 2 * std::exchange(largest_request_, 0));
  }
  wipe_stack();
  pthread_setcancelstate(cancel_state, nullptr);
}

void Heap::collect_while_stopped() {
  const auto for_each_supply = [&](auto visit) {
    visit(shared_supply_);
    for (Thread* each = world.first(); each != nullptr; each = each->next) visit(*each);
  };
  for_each_supply([&](Supply& supply) {
    supply.retire(space_);
    charge(supply.take_uncharged());
  });
  // Only now is no block taken.
  const auto free_now = [&](uintptr_t address) {
    const Slot object = space_.slot_at(address);
    if (!object.allocated()) return;
    profiling::freeing(object);
    space_.free(object);
  };
  for_each_supply([&](Supply& supply) { supply.take_spare(free_now); });
  std::ranges::for_each(std::exchange(freed_, {}), free_now);
  space_.set_deepest_offset(GC_all_interior_pointers != 0 ? SIZE_MAX : displacement_);
  collector_.collect_major(false);
  ++GC_gc_no;
}

void Heap::retire(Supply& supply) {
  supply.retire(space_);
  supply.take_spare([&](uintptr_t address) { freed_.push(address); });
  charge(supply.take_uncharged());
}

void Heap::remove_thread(Thread& thread) {
  retire(thread);
  world.remove(thread);
}

void Heap::before_fork() {
  retire(shared_supply_);
  if (this_thread != nullptr) retire(*this_thread);
  collector_.before_fork();
}

Visitor& Heap::root_visitor() const {
  if (root_visitor_ == nullptr) os::fatal("roots were pushed outside GC_push_other_roots");
  return *root_visitor_;
}

void Heap::visit_roots(Visitor& visitor) {
  // Only verifying and compacting, which are off, have other visitors.
  root_bytes_ = roots.push(static_cast<Marker&>(visitor));
  for (const Thread* each = world.first(); each != nullptr; each = each->next) {
    root_bytes_ += visit_stack(*each, space_, roots, visitor);
  }
  visitor.visit_conservatively(address_of(world.results.begin()), address_of(world.results.end()));
  visitor.visit_conservatively(unregistered_stack_.lowest, unregistered_stack_.end);
  space_.for_each_block([&](const Block& block) {
    if (!is_uncollectable(kind_of(block))) return;
    block.allocated().for_each_set(
        [&](SlotIndex slot) { visitor.visit_word_conservatively(block.address_of(slot)); });
  });
  finalizers.visit_roots(visitor);
  root_visitor_ = &visitor;
  if (GC_push_other_roots != nullptr) GC_push_other_roots();
  root_visitor_ = nullptr;
}

void Heap::after_marking(Marker& marker) {
  short_links.clear_if_target_died(space_);
  finalizers.queue_dead(space_, marker);
  long_links.clear_if_target_died(space_);
  short_links.forget_if_holder_died(space_);
  long_links.forget_if_holder_died(space_);
}

void Heap::resize(size_t capacity_before) {
  effort_ = measure_effort(space_, root_bytes_);
  if (settings_.growth_factor > 1) return;  // The user has chosen the collector's own rule.
  settings_.growth_step = std::max(least_step_, room_after(effort_, capacity_before));
  collector_.policy().resize(space_.kept_bytes(), false);
}

void Heap::after_collection() {
  if (!finalizers.any_queued()) return;
  if (GC_finalize_on_demand != 0) {
    if (const Callback notify = GC_finalizer_notifier) notify();
    return;
  }
  // A finalizer that allocates must not go on to run the others, each a frame deeper.
  static thread_local bool running = false;
  if (std::exchange(running, true)) return;
  run_finalizers();
  running = false;
}

int Heap::run_finalizers() {
  for (int count = 0;; ++count) {
    lock_.lock();
    const std::optional<Finalizer> finalizer = finalizers.take_queued();
    lock_.unlock();
    if (!finalizer) return count;
    finalizer->function(finalizer->object, finalizer->data);
  }
}

}  // namespace cowherd::gc::boehm
