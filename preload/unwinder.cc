#include "preload/unwinder.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "allocator/os/memory.h"
#include "preload/channel.h"
#include "preload/imports.h"
#include "preload/next.h"

namespace cowherd::preload::unwinder {
namespace {

/// A thread takes a seat while it unwinds, and libunwind finds its thread-local data there. So
/// its caches, of 256 KiB each, are as many as the threads that unwind at once, and a new thread
/// finds a warm one.
struct alignas(64) Seat {
  std::atomic<bool> taken;
  alignas(16) std::byte thread_locals[48];
};

/// An object whose unwind tables libunwind has read.
struct KnownCode {
  std::atomic<uintptr_t> start;
  uintptr_t end;
};

using Backtrace = int (*)(void** addresses, int capacity);

constinit Backtrace unw_backtrace = nullptr;
constinit Seat seats[64] = {};
constinit KnownCode known_code[512] = {};
constinit std::atomic<int> forks_under_way = 0;
constinit thread_local Seat* own_seat = nullptr;
constinit thread_local bool seats_were_empty = false;

// libunwind asks whether an address is readable by writing a byte of it into a pipe. It gets a
// pipe that does not exist, and the answer from a call that needs no descriptor.

constexpr int kNoPipe = -2;

int pretend_pipe(int ends[2], int /*flags*/) {
  ends[0] = ends[1] = kNoPipe;
  return 0;
}

ssize_t read_unless_pipe(int file, void* buffer, size_t bytes) {
  if (file != kNoPipe) return syscall(SYS_read, file, buffer, bytes);
  errno = EAGAIN;
  return -1;
}

long syscall_unless_pipe(long number, long first, long second, long third) {
  if (number != SYS_write || static_cast<int>(first) != kNoPipe) {
    return syscall(number, first, second, third);
  }
  // The kernel reads the new mask before it objects to the operation.
  syscall(SYS_rt_sigprocmask, -1, align_down(second, 8), nullptr, 8L);
  return errno == EFAULT || second < 8 ? -1 : 1;
}

void remember(const dl_find_object& object) {
  const uintptr_t start = address_of(object.dlfo_map_start);
  const auto same = [&](const KnownCode& code) { return code.start == start; };
  if (std::ranges::any_of(known_code, same)) return;
  for (KnownCode& code : known_code) {
    if (uintptr_t empty = 0; code.start.compare_exchange_strong(empty, start)) {
      code.end = address_of(object.dlfo_map_end);
      return;
    }
  }
}

/// In place of dl_iterate_phdr, which locks. libunwind only ever searches for the object that
/// holds one address, and that address is the first field of `search`.
int visit_object_sought(int (*visit)(dl_phdr_info*, size_t, void*), void* search) {
  dl_find_object object;
  if (_dl_find_object(*static_cast<void**>(search), &object) != 0) return 0;
  dl_phdr_info info{};
  info.dlpi_addr = object.dlfo_link_map->l_addr;
  info.dlpi_name = object.dlfo_link_map->l_name;
  if (object.dlfo_link_map->l_prev == nullptr) {
    info.dlpi_phdr = reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR));
    info.dlpi_phnum = getauxval(AT_PHNUM);
  } else {
    const auto* header = static_cast<const Elf64_Ehdr*>(object.dlfo_map_start);
    if (!std::equal(header->e_ident, header->e_ident + SELFMAG, ELFMAG)) return 0;
    info.dlpi_phdr = reinterpret_cast<const Elf64_Phdr*>(address_of(header) + header->e_phoff);
    info.dlpi_phnum = header->e_phnum;
    remember(object);
  }
  return visit(&info, sizeof info, search);
}

void* map_cache(void* /*hint*/, size_t bytes, int /*protection*/, int /*flags*/, int file, off_t) {
  void* start = file < 0 ? channel::map_own(bytes) : nullptr;
  return start != nullptr ? start : MAP_FAILED;
}

int unmap_cache(void* start, size_t bytes) {
  channel::unmap_own(start, bytes);
  return 0;
}

/// In place of __tls_get_addr, which may call malloc. `index` is a module and an offset.
void* seat_local(const size_t index[2]) { return own_seat->thread_locals + index[1]; }

int keep_cache_when_thread_ends(pthread_key_t, const void*) { return 0; }

bool thread_locals_fit_a_seat(void* library) {
  const Elf64_Phdr* headers = nullptr;
  const int count = dlinfo(library, RTLD_DI_PHDR, &headers);
  return count > 0 && std::none_of(headers, headers + count, [](const Elf64_Phdr& header) {
           return header.p_type == PT_TLS &&
                  (header.p_filesz != 0 || header.p_memsz > sizeof(Seat::thread_locals));
         });
}

Seat* take_seat() {
  if (__libc_single_threaded != 0) return &seats[0];
  for (Seat& seat : seats) {
    if (seat.taken.load(std::memory_order_relaxed) || seat.taken.exchange(true)) continue;
    if (forks_under_way == 0) return &seat;
    seat.taken = false;
    break;
  }
  return nullptr;
}

}  // namespace

bool load() {
  // A libunwind that the program itself has loaded is not ours to change.
  constexpr char kName[] = "libunwind.so.8";
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  const bool in_use = dlopen(kName, kMode | RTLD_NOLOAD) != nullptr;
  void* library = in_use ? dlmopen(LM_ID_NEWLM, kName, kMode) : dlopen(kName, kMode);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) return false;
  channel::announce_own_library(map->l_ld);
  const auto rebind = [&](const char* name, auto* replacement) {
    return rebind_import(*map, name, reinterpret_cast<void*>(replacement));
  };
  if (!rebind("dl_iterate_phdr", visit_object_sought)) return false;
  rebind("pipe2", pretend_pipe);
  rebind("read", read_unless_pipe);
  rebind("syscall", syscall_unless_pipe);
  rebind("__errno_location", __errno_location);
  rebind("mmap", map_cache);
  rebind("munmap", unmap_cache);
  if (thread_locals_fit_a_seat(library) && rebind("__tls_get_addr", seat_local)) {
    rebind("pthread_setspecific", keep_cache_when_thread_ends);
  }
  unw_backtrace = reinterpret_cast<Backtrace>(dlsym(library, "unw_backtrace"));
  return unw_backtrace != nullptr;
}

std::span<uintptr_t> backtrace(std::span<uintptr_t> buffer, uintptr_t caller) {
  Seat* seat = unw_backtrace != nullptr ? take_seat() : nullptr;
  if (seat != nullptr) {
    own_seat = seat;
    const int count = unw_backtrace(reinterpret_cast<void**>(buffer.data()), buffer.size());
    seat->taken.store(false, std::memory_order_release);
    const auto end = buffer.begin() + std::max(count, 0);
    if (const auto first = std::find(buffer.begin(), end, caller); first != end)
      return {first, end};
  }
  buffer[0] = caller;
  return buffer.first(1);
}

void before_fork() {
  ++forks_under_way;
  const timespec pause{0, 100'000};
  for (int tries = 0; tries < 5000; ++tries) {
    seats_were_empty = std::ranges::none_of(seats, [](Seat& seat) { return seat.taken.load(); });
    if (seats_were_empty) return;
    syscall(SYS_nanosleep, &pause, nullptr);
  }
}

void after_fork_in_parent() { --forks_under_way; }

void after_fork_in_child() {
  forks_under_way = 0;
  if (!seats_were_empty) unw_backtrace = nullptr;
  for (Seat& seat : seats) {
    if (seat.taken) seat.taken = false;
  }
}

void retire_unloaded_code() {
  for (KnownCode& code : known_code) {
    const uintptr_t start = code.start;
    if (start == 0 || object_at(start) != nullptr) continue;
    syscall(SYS_mmap, start, code.end - start, PROT_NONE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0L);
    code.start = 0;
  }
}

}  // namespace cowherd::preload::unwinder
