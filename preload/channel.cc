#include "preload/channel.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <utility>

#include "allocator/os/keep_errno.h"
#include "allocator/os/mutex.h"
#include "preload/greeting.h"

namespace cowherd::preload::channel {
namespace {

/// Every kind of fork leaves this zeroed in the child: closed, unlocked, and knowing no stack.
struct State {
  /// Guards the rest. Its holder takes no other lock, so it may be taken inside any allocator.
  os::Mutex mutex;
  std::atomic<Ring*> ring;
  Bell* bell;
  pid_t pid;
  uint32_t written;
  uint32_t writable_until;  ///< Up to here there is room, and no reason to ring the bell.
  /// Where `cowherd` had read to when it last kept us waiting in vain.
  std::optional<uint32_t> stalled_at;
  uint64_t stack_hashes[kStackSlots];
};

constinit State* state = nullptr;
constinit Address profiler;
/// Set while this thread holds the mutex, when a signal handler must not try to.
constinit thread_local bool writing = false;
constinit thread_local int put_off_signal = 0;

bool wait_until_read(Ring& ring, uint32_t position, std::optional<uint32_t> stalled_at) {
  const os::KeepErrno keep;
  const timespec slice{0, kWaitSliceMicroseconds * 1000};
  for (int slices = 0; slices < kMostWaitSlices; ++slices) {
    const uint32_t read = ring.read.load(std::memory_order_acquire);
    if (static_cast<int32_t>(read - position) >= 0) return true;
    if (read == stalled_at) break;
    state->bell->ring();
    ring.read.sleep_while(read, &slice);
    if (ring.read.load() == read && !profiler_is_running(profiler)) break;
  }
  return false;
}

class Writer {
 public:
  Writer() : ring_(state != nullptr && !writing ? state->ring.load() : nullptr) {
    if (ring_ == nullptr) return;
    writing = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (locks_) state->mutex.lock();
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    if (ring_ == nullptr) return;
    if (locks_) state->mutex.unlock();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    writing = false;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (put_off_signal != 0) [[unlikely]] {
      raise(std::exchange(put_off_signal, 0));
    }
  }

  explicit operator bool() const { return ring_ != nullptr; }

  [[gnu::always_inline]] bool append(Record record, std::span<const std::byte> payload = {}) {
    record.payload_bytes = payload.size();
    const uint32_t end = state->written + record.length();
    if (static_cast<int32_t>(end - state->writable_until) > 0 && !make_room(end)) return false;
    std::byte* place = ring_->at(state->written);
    __builtin_prefetch(place + 512, 1);
    *reinterpret_cast<Record*>(place) = record;
    if (!payload.empty()) std::memcpy(place + sizeof record, payload.data(), payload.size());
    state->written = end;
    ring_->written.store(end, std::memory_order_release);
    return true;
  }

  void note_stall() { state->stalled_at = ring_->read.load(); }

 private:
  /// Runs at each quarter of the ring, so that `cowherd` reads while there is room left to write.
  [[gnu::noinline]] bool make_room(uint32_t end) {
    const uint32_t until = end + Ring::kBytes / 4;
    if (!wait_until_read(*ring_, until - Ring::kBytes, state->stalled_at)) {
      note_stall();
      ++ring_->lost_records;
      return false;
    }
    const os::KeepErrno keep;
    if (end - ring_->read.load() >= Ring::kBytes / 4) state->bell->ring();
    state->writable_until = until;
    return true;
  }

  Ring* ring_;
  const bool locks_ = __libc_single_threaded == 0;
};

uint64_t hash_of(std::span<const std::byte> bytes) {
  uint64_t hash = bytes.size();
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], sizeof word);
    hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

void* map_anonymous(size_t bytes) {
  const os::KeepErrno keep;
  const long start = syscall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
  if (start == -1) return nullptr;
  syscall(SYS_madvise, start, bytes, MADV_NOHUGEPAGE);
  return reinterpret_cast<void*>(start);
}

void announce_own(void* start, size_t bytes) {
  send({.kind = Kind::kMap,
        .detail = static_cast<uint8_t>(MappingOwner::kProfiler),
        .address = reinterpret_cast<uintptr_t>(start),
        .size = bytes});
}

std::optional<Settings> join(uint64_t fork_token) {
  const os::KeepErrno keep;
  const std::optional<Welcome> welcome = greet(profiler, fork_token);
  if (!welcome) return std::nullopt;
  state->bell = welcome->bell;
  state->pid = getpid();
  state->ring = welcome->ring;
  return welcome->settings;
}

}  // namespace

std::optional<Settings> open() {
  const os::KeepErrno keep;
  const std::optional<Address> address = profiler_address();
  void* memory = address ? map_anonymous(sizeof(State)) : nullptr;
  if (memory == nullptr || syscall(SYS_madvise, memory, sizeof(State), MADV_WIPEONFORK) != 0) {
    return std::nullopt;
  }
  profiler = *address;
  state = static_cast<State*>(memory);
  const std::optional<Settings> settings = join(0);
  announce_own(state, sizeof(State));
  announce_own_library(&state);
  return settings;
}

bool reopen(uint64_t fork_token) { return join(fork_token).has_value(); }

bool is_open() { return state != nullptr && state->ring.load() != nullptr; }

bool is_own() { return is_open() && state->pid == getpid(); }

void send(Record record, std::span<const std::byte> payload) {
  if (Writer writer; writer) writer.append(record, payload);
}

void send_with_stack(Record record, EncodedStack stack) {
  const uint64_t hash = hash_of(stack.bytes);
  record.stack = hash / (UINT64_MAX / kStackSlots + 1);
  Writer writer;
  if (!writer) return;
  if (state->stack_hashes[record.stack] != hash) {
    const Record definition{.kind = Kind::kStack, .stack = record.stack, .size = stack.depth};
    if (!writer.append(definition, stack.bytes)) return;
    state->stack_hashes[record.stack] = hash;
  }
  writer.append(record);
}

[[gnu::noinline]] bool send_and_wait(Record record) {
  uint32_t end = 0;
  std::optional<uint32_t> stalled_at;
  {
    Writer writer;
    if (!writer || !writer.append(record)) return false;
    end = state->written;
    stalled_at = state->stalled_at;
  }
  if (wait_until_read(*state->ring, end, stalled_at)) return true;
  if (Writer writer; writer) writer.note_stall();
  return false;
}

bool puts_off(int signal_number) {
  if (writing) put_off_signal = signal_number;
  return writing;
}

void announce_own_library(void* address) {
  if (dl_find_object own; _dl_find_object(address, &own) == 0) {
    announce_own(own.dlfo_map_start,
                 static_cast<char*>(own.dlfo_map_end) - static_cast<char*>(own.dlfo_map_start));
  }
}

void* map_own(size_t bytes) {
  void* start = map_anonymous(bytes);
  if (start != nullptr) announce_own(start, bytes);
  return start;
}

void unmap_own(void* start, size_t bytes) {
  const os::KeepErrno keep;
  send({.kind = Kind::kUnmap, .address = reinterpret_cast<uintptr_t>(start), .size = bytes});
  syscall(SYS_munmap, start, bytes);
}

}  // namespace cowherd::preload::channel
