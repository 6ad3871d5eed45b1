// What the shim and the `cowherd` process say to each other.
//
// A process greets `cowherd` on a datagram socket when it is born, by exec or by fork. The answer
// brings two pieces of shared memory: a ring of its own, which outlives even SIGKILL, and the
// family's bell. From then on the process holds no descriptor of ours.
#pragma once

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>

namespace cowherd::preload {

inline constexpr uint32_t kProtocolVersion = 1;

inline constexpr char kShimName[] = "libcowherd-preload.so";

/// The environment variable that leads to `cowherd`. Its value is in kAddressFormat.
inline constexpr char kAddressVariable[] = "COWHERD_PROFILER";
inline constexpr char kAddressFormat[] = "%d:%u:%lx";

struct Address {
  pid_t pid = 0;
  uid_t user = 0;
  uint64_t nonce = 0;

  /// An abstract name, so that neither chroot nor a full disk matters. Returns its length.
  socklen_t to_socket_name(sockaddr_un& name) const {
    name = {.sun_family = AF_UNIX, .sun_path = {}};
    return offsetof(sockaddr_un, sun_path) + 1 +
           std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "cowherd-%lx", nonce);
  }
};

struct Greeting {
  uint32_t version = kProtocolVersion;
  uint32_t unused = 0;
  uint64_t fork_token = 0;  ///< From the parent's kFork record; 0 after exec.
};

struct Settings {
  uint64_t sample_bytes = 0;  ///< The mean distance between sampled bytes; 0 for every block.
  bool track_blocks = false;
  bool use_adapters = false;
};

/// Blocks this large are all recorded.
inline constexpr size_t kExactBytes = 128 * 1024;
/// On selected pages, blocks get a second, denser draw for a stack. That gives each site enough
/// blocks whose contents are compared.
inline constexpr uint64_t kSelectedPageBoost = 16;
/// One page in this many is selected: every block on it is recorded, and its contents are saved.
inline constexpr uint64_t kSelectedPageRatio = 64;

/// Multiples of the golden ratio fall evenly, so any long run of pages has its fair share.
constexpr bool is_selected(uint64_t page_number) {
  return page_number * 0x9e3779b97f4a7c15 < UINT64_MAX / kSelectedPageRatio;
}

/// Who carved a block out. An object may lie inside a malloc block, and either inside a mapping.
enum class Level : uint8_t { kMalloc, kObject };
inline constexpr size_t kLevels = 2;

enum class MappingOwner : uint8_t { kProgram, kMalloc, kProfiler };

/// `address` and `size` are a range of memory, unless stated otherwise.
enum class Kind : uint8_t {
  kStarted,   ///< address: the malloc in use; flags: kOwnMalloc, kNoUnwinder.
  kStack,     ///< Defines the slot `stack`. Payload: `size` return addresses, then SourceFrames.
  kName,      ///< Defines the name `address`. detail: a SourceLanguage. Payload: `size` bytes of a
              ///< function, then its file.
  kAllocate,  ///< detail: a Level; flags: kSampled, kInPlace.
  kRelease,   ///< detail: a Level.
  kRestore,   ///< detail: a Level. The block just released lives on after all.
  kMove,      ///< detail: a Level; size: the new address.
  kContents,  ///< Payload: bytes at `address` of the block at `size`, which is about to go.
  kMap,       ///< detail: a MappingOwner.
  kUnmap,
  kDiscard,   ///< The pages are gone; the mapping may remain.
  kFork,      ///< address: a token that the child will greet with. The process waits.
  kExit,      ///< size: the wait status that it expects to end with. The process waits.
  kExec,      ///< The process waits.
  kSignal,    ///< `size` is about to be sent to `address`, a pid as kill() takes it. The process
              ///< waits.
  kShutdown,  ///< Its interpreter is about to take its heap apart. The process waits.
  kShrink,    ///< Some of its memory is about to go. The process waits.
  kReaped,    ///< address: a child's pid; size: its wait status.
  kUnload,    ///< Libraries are about to go, or have gone. The process waits.
  kEvent,     ///< detail: a TimelineEvent.
  kRuntime,   ///< Payload: `size` bytes, such as `ruby 3.1.2`.
  kNote,      ///< Payload: `size` bytes, a line for the report.
};

enum Flags : uint8_t {
  kSampled = 1,  ///< Drawn by the byte sampler, and not only because its page is selected.
  kInPlace = 2,  ///< The block just released at this address, resized.
  kOwnMalloc = 1,
  kNoUnwinder = 2,
};

enum class TimelineEvent : uint8_t { kMinorCollection, kMajorCollection, kCompaction };

/// A stack is sent once and then named by its slot, until another stack takes the slot.
inline constexpr size_t kStackSlots = 16384;
inline constexpr uint16_t kNoStack = UINT16_MAX;
inline constexpr size_t kDeepestStack = 96;
inline constexpr size_t kDeepestSource = 160;
/// Native frames kept below a source line. Those further out are mostly the interpreter's own.
inline constexpr size_t kDeepestBelowSource = 8;

/// kType is no call: its `function` names the type of the object.
enum class SourceLanguage : uint8_t { kRuby, kPython, kType };

struct SourceFrame {
  static constexpr uint32_t kLastLine = (1 << 20) - 1;

  uint64_t name : 44;  ///< A hash, which a kName record has defined.
  uint64_t line : 20;
};

struct Record {
  Kind kind;
  uint8_t detail = 0;
  uint8_t flags = 0;
  uint8_t unused = 0;
  uint16_t stack = kNoStack;
  uint16_t payload_bytes = 0;
  uint64_t address = 0;
  uint64_t size = 0;

  /// Whether it asks for pages to be measured.
  [[nodiscard]] bool is_request() const { return kind >= Kind::kFork && kind <= Kind::kShrink; }
  /// Its length in the ring, which keeps records aligned.
  [[nodiscard]] size_t length() const { return sizeof(Record) + (payload_bytes + 7U) / 8 * 8; }
};
inline constexpr size_t kLargestPayload = 4096;

inline int64_t clock_nanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

/// A word in shared memory that one process waits on and another changes.
struct SharedWord : std::atomic<uint32_t> {
  /// Returns early if the word is no longer `seen`. A null `limit` waits without end.
  void sleep_while(uint32_t seen, const timespec* limit) {
    syscall(SYS_futex, this, FUTEX_WAIT, seen, limit, nullptr, 0);
  }
  void wake_all() { syscall(SYS_futex, this, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }
};

/// Asks `cowherd` to read the rings now, ahead of its next round.
struct Bell {
  SharedWord rung;

  void ring() {
    if (rung.exchange(1) == 0) rung.wake_all();
  }
};

/// One process writes and `cowherd` reads. The two counters are of bytes, and wrap.
struct Ring {
  static constexpr uint32_t kBytes = 1 << 20;

  alignas(64) std::atomic<uint32_t> written;
  std::atomic<uint32_t> lost_records;
  alignas(64) SharedWord read;
  /// A record that starts near the end runs on into the spare bytes, so it is never in two parts.
  alignas(64) std::byte data[kBytes + sizeof(Record) + kLargestPayload];

  [[nodiscard]] std::byte* at(uint32_t position) { return data + position % kBytes; }
};

}  // namespace cowherd::preload
