#include "allocator/malloc/heap.h"

#include <cstdlib>
#include <new>

#include "allocator/os/keep_errno.h"
#include "allocator/os/size_text.h"

// libc exports these, for its list of streams, and declares them in no header.
extern "C" void _IO_list_lock();
extern "C" void _IO_list_unlock();
extern "C" void _IO_list_resetlock();

namespace cowherd::dropin {
namespace {

constexpr size_t kDefaultPageSize = 64 * kKiB;
constexpr size_t kMostArenas = 256;
constexpr size_t kArenasPerProcessor = 2;
// The threads share this budget for large slots and blocks, but each has the least at any rate.
constexpr size_t kCacheBudget = 16 * kMiB;
constexpr size_t kLeastCacheBudget = kMiB;
// libc frees a few blocks in a thread that has run its destructors. A cache made for those would
// never be given up, so frees alone earn one only after a while.
constexpr unsigned kFreesBeforeCaching = 64;

/// What a thread holds. It passes to another when the thread ends.
struct Seat {
  Seat* next;        ///< Of all seats.
  Seat* next_spare;  ///< Of those without a thread.
  ThreadCache* cache;
  size_t arena;
  unsigned forks_seen;
  unsigned tended;
  bool taken;
};

struct Heap {
  os::Mutex mutex;  ///< Guards the seats, `threads`, and the making of arenas.
  SidePool records;
  Seat* seats = nullptr;
  Seat* spare_seats = nullptr;
  pthread_key_t exit_key = 0;
  size_t most_arenas = 1;
  std::atomic<size_t> arena_count = 0;
  std::atomic<size_t> thread_count = 0;
  std::atomic<unsigned> forks = 0;
  std::array<Arena*, kMostArenas> arenas{};
  std::array<unsigned, kMostArenas> threads{};  ///< In each arena.
  MappedBlocks mapped_blocks;
};

/// Needs no constructor, and is never destroyed: blocks are freed before main and after exit.
constinit union Immortal {
  constexpr Immortal() : heap() {}
  ~Immortal() {}
  Heap heap;
} immortal;
constexpr Heap& the = immortal.heap;

constinit ThreadCache no_cache;

struct ThreadState {
  Seat* seat = nullptr;
  unsigned uncached_frees = 0;
  bool ended = false;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;

std::span<Arena*> arenas() { return {the.arenas.data(), the.arena_count.load()}; }

size_t page_size_setting() {
  const char* text = secure_getenv("COWHERD_MALLOC_PAGE_SIZE");
  if (text == nullptr || *text == '\0') return kDefaultPageSize;
  const size_t bytes = parse_size(text).value_or(0);
  if (!std::has_single_bit(bytes) || bytes < kMinPageSize || bytes > kMaxPageSize) {
    os::fatal("COWHERD_MALLOC_PAGE_SIZE is '%s'; give a power of two from 4k to 1M", text);
  }
  return bytes;
}

size_t processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMostArenas;
}

bool add_arena() {
  void* memory = the.records.allocate(align_up(sizeof(Arena), 64));
  if (memory == nullptr) return false;
  the.arenas[the.arena_count] = new (memory) Arena;
  ++the.arena_count;
  return true;
}

size_t least_busy_arena() {
  const auto counts = std::span(the.threads).first(the.arena_count);
  const size_t index = std::min_element(counts.begin(), counts.end()) - counts.begin();
  return counts[index] != 0 && counts.size() < the.most_arenas && add_arena() ? counts.size()
                                                                              : index;
}

size_t cache_budget() { return std::max(kCacheBudget / the.thread_count, kLeastCacheBudget); }

Seat* find_seat() {
  const os::Locked locked(the.mutex);
  if (the.spare_seats == nullptr) {
    auto* seat = static_cast<Seat*>(the.records.allocate(sizeof(Seat)));
    if (seat == nullptr) return nullptr;
    seat->cache = ThreadCache::create();
    if (seat->cache == nullptr) {
      the.records.release(seat, sizeof(Seat));
      return nullptr;
    }
    seat->next = std::exchange(the.seats, seat);
    the.spare_seats = seat;
  }
  Seat* seat = std::exchange(the.spare_seats, the.spare_seats->next_spare);
  seat->taken = true;
  seat->arena = least_busy_arena();
  ++the.threads[seat->arena];
  ++the.thread_count;
  seat->cache->set_budget(cache_budget());
  return seat;
}

void vacate(Seat& seat) {
  seat.cache->flush();
  const os::Locked locked(the.mutex);
  --the.threads[seat.arena];
  --the.thread_count;
  seat.taken = false;
  seat.next_spare = std::exchange(the.spare_seats, &seat);
}

void on_thread_exit(void* seat) {
  this_thread = {.ended = true};
  this_cache = &no_cache;
  vacate(*static_cast<Seat*>(seat));
}

[[gnu::noinline]] Seat* sit_down() {
  Seat* seat = this_thread.ended ? nullptr : find_seat();
  if (seat == nullptr) return nullptr;
  this_thread.seat = seat;
  this_cache = seat->cache;
  const os::KeepErrno keep;
  pthread_setspecific(the.exit_key, seat);  // Last, since it may allocate.
  return seat;
}

/// This thread's seat, with the chores done that a slow path owes. Null if it can have none.
Seat* visit_seat() {
  Seat* seat = this_thread.seat;
  if (seat == nullptr) return sit_down();
  // After another thread's fork, the cache holds slots of shared pages.
  if (const unsigned forks = the.forks.load(std::memory_order_relaxed); seat->forks_seen != forks) {
    seat->forks_seen = forks;
    seat->cache->flush();
  }
  if (seat->cache->tick()) {
    seat->cache->set_budget(cache_budget());
    the.arenas[seat->arena]->tend();
    arenas()[seat->tended++ % arenas().size()]->tend();  // Its threads may be idle, or gone.
  }
  return seat;
}

void flush_this_thread() {
  if (this_thread.seat != nullptr) this_thread.seat->cache->flush();
}

/// When a thread's own arena cannot grow, another may have room, or address space to give up.
template <typename Take>
[[gnu::cold]] void* take_anywhere(Take take) {
  heap::trim();
  for (Arena* arena : arenas()) {
    if (void* block = take(*arena)) return block;
  }
  return nullptr;
}

void before_fork() {
  flush_this_thread();
  // libc takes this after the handlers, when its holder may be waiting for a thread that allocates.
  _IO_list_lock();
  the.mutex.lock();
  for (Arena* arena : arenas()) arena->before_fork();
  the.mapped_blocks.mutex().lock();
  ++the.forks;
}

void after_fork(bool in_child) {
  the.mapped_blocks.mutex().unlock();
  for (Arena* arena : arenas()) arena->after_fork(in_child);
  the.mutex.unlock();
  in_child ? _IO_list_resetlock() : _IO_list_unlock();
  for (Seat* seat = in_child ? the.seats : nullptr; seat != nullptr; seat = seat->next) {
    if (seat->taken && seat != this_thread.seat) vacate(*seat);
  }
}

/// Handlers that are registered later run outside ours, and so may allocate. Hence this runs before
/// every other constructor (the library is linked with -z initfirst), or at the first allocation.
[[gnu::constructor]] void install_fork_handlers() {
  static constinit std::atomic<bool> installed = false;
  if (installed.exchange(true)) return;
  pthread_atfork(
      before_fork, [] { after_fork(false); }, [] { after_fork(true); });
}

[[gnu::cold]] bool set_up() {
  const os::KeepErrno keep;
  install_fork_handlers();
  const size_t page_size = page_size_setting();
  const os::Locked locked(the.mutex);
  if (the.arena_count != 0) return true;
  if (!page_map.is_open()) {
    if (!page_map.open(page_size)) return false;
    COWHERD_CHECK(pthread_key_create(&the.exit_key, on_thread_exit) == 0);
    the.most_arenas = std::min(kArenasPerProcessor * processors(), kMostArenas);
  }
  return add_arena();
}

}  // namespace

constinit thread_local ThreadCache* this_cache = &no_cache;

bool heap::ready() { return the.arena_count.load() != 0 || set_up(); }

void* heap::take_slot(SizeClass size_class) {
  const auto take = [&](Arena& arena) {
    void* slot = nullptr;
    return arena.take_slots(size_class, {&slot, 1}) != 0 ? slot : nullptr;
  };
  const Seat* seat = visit_seat();
  void* block = seat != nullptr ? seat->cache->refill(size_class, *the.arenas[seat->arena])
                                : take(*the.arenas[0]);
  return block != nullptr ? block : take_anywhere(take);
}

void* heap::take_large(const LargeRequest& request) {
  const auto take = [&](Arena& arena) { return arena.take_large(request); };
  const Seat* seat = visit_seat();
  const bool plain = seat != nullptr && request.alignment == 1 && !request.zeroed;
  void* block = plain ? seat->cache->pop_large(request.bytes) : nullptr;
  if (block == nullptr) block = take(*the.arenas[seat != nullptr ? seat->arena : 0]);
  return block != nullptr ? block : take_anywhere(take);
}

MappedBlocks& heap::mapped_blocks() { return the.mapped_blocks; }

void heap::release_slot(Tag tag, void* block) {
  const bool cached =
      this_thread.seat != nullptr || ++this_thread.uncached_frees > kFreesBeforeCaching;
  Seat* seat = cached ? visit_seat() : nullptr;
  seat != nullptr ? seat->cache->overflow(tag, block) : Arena::release_slots({&block, 1});
}

void heap::release_large(ArenaSpan& span) {
  const Seat* seat = this_thread.seat;
  seat != nullptr ? seat->cache->push_large(span) : span.arena->release_large(span);
}

bool heap::trim() {
  flush_this_thread();
  bool any = false;
  for (Arena* arena : arenas()) any |= arena->trim();
  return any;
}

Usage heap::usage() {
  flush_this_thread();
  const size_t mapped = the.mapped_blocks.total_bytes();
  Usage usage = {.allocated = mapped, .mapped = mapped};
  for (Arena* arena : arenas()) arena->add_usage(usage);
  return usage;
}

void heap::verify() {
  for (Arena* arena : arenas()) arena->verify();
}

}  // namespace cowherd::dropin
