#include "collector/counted/thread.h"

#include <new>

#include "allocator/os/at_fork.h"
#include "allocator/os/fatal.h"
#include "collector/counted/cycles.h"

namespace cowherd::counted {
namespace {

/// A shelf of large slots has fewer words, so as to hold about this much at most.
constexpr size_t kShelfBytes = 256 * kKiB;

constexpr size_t kLargestInWindow = 2 * kKiB;
constexpr uint32_t kMissesToTakeOver = 64;
static_assert(Window::kReciprocalShift == Span::kReciprocalShift);

constinit Thread* threads = nullptr;
constinit pthread_key_t exit_key;

/// For threads, rows and shelves, under the heap's lock. It outlives exit.
constinit union Memory {
  constexpr Memory() : pool() {}
  ~Memory() {}
  SidePool pool;
} memory;

template <typename T>
T* make() {
  void* place = memory.pool.allocate(sizeof(T));
  return place != nullptr ? new (place) T{} : nullptr;
}

template <typename Take>
void drain(Supply& supply, Take take) {
  if (supply.slots == 0) return;
  auto* block = static_cast<Block*>(supply.block);
  take({block, block->slot_of(address_of(supply.start)), std::exchange(supply.slots, 0)});
}

template <typename Take>
void drain(Window& window, Take take) {
  auto* block = static_cast<Block*>(std::exchange(window.block, nullptr));
  if (block == nullptr) return;
  window.start = window.bytes = 0;
  for (size_t word = std::size(window.freed); word-- > 0;) {
    if (window.freed[word] == 0) continue;
    take({block, window.first + word * kWordBits, std::exchange(window.freed[word], 0)});
  }
}

/// Before the program's constructors, even when linked statically. A failure shows at first use.
[[gnu::constructor(101)]] void set_up_early() { (void)Thread::set_up(); }

}  // namespace

constinit thread_local Thread* Thread::current_ = nullptr;

bool Thread::set_up() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit bool is_set_up = false;
  pthread_once(&once, [] {
    const auto at_exit = [](void* self) {
      const os::Locked locked(heap_lock);
      static_cast<Thread*>(self)->retire();
      current_ = nullptr;
    };
    is_set_up = pthread_key_create(&exit_key, at_exit) == 0 &&
                os::at_fork(before_fork, after_fork<false>, after_fork<true>);
  });
  return is_set_up;
}

Thread* Thread::create() {
  if (!set_up()) return nullptr;
  {
    const os::Locked locked(heap_lock);
    current_ = make<Thread>();
    if (current_ == nullptr) return nullptr;
    current_->next_ = std::exchange(threads, current_);
    current_->link_ = &threads;
    if (current_->next_ != nullptr) current_->next_->link_ = &current_->next_;
  }
  pthread_setspecific(exit_key, current_);
  return current_;
}

template <typename Visit>
void Thread::for_each_shelf(Visit visit) {
  for (Row* row : rows_) {
    if (row == nullptr) continue;
    for (Shelf* shelf : *row) {
      if (shelf != nullptr) visit(*shelf);
    }
  }
}

void Thread::empty_shelves() {
  if (heap == nullptr) return;
  if (this == current_) {  // A thread that a fork left behind may have been changing these.
    const auto give_back = [](Shelf::Word word) { heap->give_back(word); };
    for (Supply& supply : state.supplies) drain(supply, give_back);
    for (Window& window : state.windows) drain(window, give_back);
    for (Supply& supply : supplies_) drain(supply, give_back);
    for (Window& window : windows_) drain(window, give_back);
  }
  heap->give_back(sealed_, sealed_.size);
  for_each_shelf([](Shelf& shelf) { heap->give_back(shelf, shelf.size); });
}

void Thread::retire() {
  empty_shelves();
  for_each_shelf([](Shelf& shelf) { memory.pool.release(&shelf, sizeof(Shelf)); });
  for (Row* row : rows_) {
    if (row != nullptr) memory.pool.release(row, sizeof(Row));
  }
  *link_ = next_;
  if (next_ != nullptr) next_->link_ = link_;
  // A thread that a fork left behind may have been halfway through growing this.
  if (this != current_) new (&dying) gc::MappedVector<Slot>;
  this->~Thread();
  memory.pool.release(this, sizeof(Thread));
}

Shelf* Thread::make_shelf(cow_type type, SizeClass size_class) {
  if (Shelf* shelf = find_shelf(type, size_class)) return shelf;
  while (rows_.size() <= type) {
    if (!rows_.push(nullptr)) return nullptr;
  }
  if (rows_[type] == nullptr) rows_[type] = make<Row>();
  Shelf* shelf = rows_[type] != nullptr ? make<Shelf>() : nullptr;
  if (shelf == nullptr) return nullptr;
  const size_t slot_size = slot_size_of(size_class);
  const size_t word_bytes =
      std::min(kWordBits * slot_size, span_bytes_for(slot_size, page_map.page_size()));
  shelf->capacity = std::clamp<size_t>(kShelfBytes / word_bytes, 4, Shelf::kMostWords);
  return (*rows_[type])[size_class] = shelf;
}

Slot Thread::take_from_heap(cow_type type, size_t bytes) {
  const os::Locked locked(heap_lock);
  if (heap == nullptr || !heap->has_type(type)) {
    os::fatal("cow_counted_alloc: %u is not from cow_counted_type_register", type);
  }
  largest_slot_ = largest_slot_size(page_map.page_size());
  if (bytes > largest_slot_) return heap->take_large(type, bytes);
  Shelf* shelf = make_shelf(type, size_class_of(bytes));
  if (shelf == nullptr) return {};
  if (shelf->size == 0) heap->refill(*shelf, type, size_class_of(bytes));
  return shelf->take();
}

void Thread::fill(Supply& supply, const Block& like) {
  if (like.bin == nullptr) return;
  Shelf& shelf = *find_shelf(like.type->id, like.size_class);
  // Two classes that take turns at one supply would both lose by each taking it from the other.
  if (shelf.size == 0 || (supply.slots != 0 && ++shelf.misses % kMissesToTakeOver != 0)) return;
  const Shelf::Word word = shelf.words[--shelf.size];
  drain(supply, [&](Shelf::Word left) { put(left); });
  supply = {.slots = word.slots,
            .start = static_cast<char*>(Slot{word.block, word.first}.object()),
            .counts = reinterpret_cast<uint16_t*>(word.block->counts + word.first),
            .block = word.block,
            .slot_size = static_cast<uint32_t>(like.slot_size),
            .type = like.type->id};
}

void Thread::put_beyond(Slot slot, Window& window) {
  const Block& block = *slot.block;
  const SlotIndex first = align_down(slot.index, Window::kSlots);
  const uintptr_t start = block.address_of(first);
  if (block.slot_size > kLargestInWindow || std::exchange(window.wanted, start) != start) {
    return put(Shelf::word_of(slot));
  }
  drain(window, [&](Shelf::Word word) { put(word); });
  window.start = start;
  window.bytes = std::min(Window::kSlots, block.slot_count - first) * block.slot_size;
  window.reciprocal = block.reciprocal;
  window.slot_size = block.slot_size;
  window.counts = reinterpret_cast<uint16_t*>(block.counts + first);
  window.finalize = block.type->finalize;
  window.block = slot.block;
  window.first = first;
  window.add(slot.index - first);
}

void Thread::put_slowly(Shelf::Word word) {
  const os::Locked locked(heap_lock);
  const Block& block = *word.block;
  Shelf* shelf = shelf_for(block);
  if (shelf == nullptr && block.bin != nullptr)
    shelf = make_shelf(block.type->id, block.size_class);
  if (shelf == nullptr) return heap->give_back(word);
  heap->give_back(*shelf, shelf == &sealed_ ? shelf->size : shelf->size / 2);
  shelf->put(word);
}

bool Thread::any_other_is_inside() const {
  for (const Thread* each = threads; each != nullptr; each = each->next_) {
    if (each != this && each->inside.load()) return true;
  }
  return false;
}

void Thread::before_fork() {
  heap_lock.lock();
  overflow_lock.lock();
  if (current_ != nullptr) current_->empty_shelves();
  if (heap != nullptr) heap->before_fork();
}

template <bool in_child>
void Thread::after_fork() {
  if (heap != nullptr) heap->after_fork(in_child);
  bool interrupted = false;
  for (Thread* each = threads; in_child && each != nullptr;) {
    Thread& other = *std::exchange(each, each->next_);
    if (&other == current_) continue;
    interrupted |= other.inside.load();
    other.retire();
  }
  // An object that a vanished thread was changing must never be traced, and any may be one.
  if (interrupted && heap != nullptr) {
    heap->for_each_block([](Block& block) { block.searched = false; });
  }
  if (in_child) open_gate_in_child();
  overflow_lock.unlock();
  heap_lock.unlock();
}

}  // namespace cowherd::counted
