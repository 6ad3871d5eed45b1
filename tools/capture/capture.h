// The result of one run: what `cowherd run` fills in, and all that any view may look at.
// schema.h maps it to JSON, and docs/capture-format.md describes that file.
#pragma once

#include <sys/types.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cowherd {

inline constexpr uint32_t kCaptureFormat = 1;

/// A figure that may come from sampling.
struct Estimate {
  uint64_t value = 0;
  uint64_t error = 0;  ///< Half the width of its 95% confidence interval; 0 when exact.

  /// Different samples are independent, so errors add in quadrature.
  Estimate& operator+=(const Estimate& other) {
    value += other.value;
    error = error == 0 || other.error == 0 ? error + other.error
                                           : std::llround(std::hypot(error, other.error));
    return *this;
  }
};

/// Why a page was copied. Each private version of a page takes the first that fits.
enum class Cause : uint8_t { kWritten, kHoleReuse, kAllocator, kTouched, kUnknown };
inline constexpr std::array kCauses{Cause::kWritten, Cause::kHoleReuse, Cause::kAllocator,
                                    Cause::kTouched, Cause::kUnknown};

/// Copied bytes by cause. Whatever they leave unexplained is shown as unknown.
struct Causes {
  std::array<uint64_t, kCauses.size()> bytes{};

  uint64_t& operator[](Cause cause) { return bytes[static_cast<size_t>(cause)]; }
  const uint64_t& operator[](Cause cause) const { return bytes[static_cast<size_t>(cause)]; }
  Causes& operator+=(const Causes& other) {
    for (const Cause cause : kCauses) (*this)[cause] += other[cause];
    return *this;
  }
  [[nodiscard]] uint64_t known() const {
    uint64_t sum = 0;
    for (const Cause cause : kCauses) sum += cause == Cause::kUnknown ? 0 : (*this)[cause];
    return sum;
  }
};

enum class Language : uint8_t { kNative, kRuby, kPython };

/// One function call. An inlined call is a frame of its own.
struct Frame {
  std::string function;  ///< Demangled; empty when stripped.
  std::string file;
  uint32_t line = 0;
  std::string module;   ///< The path of the program or library, for a native frame.
  uint64_t offset = 0;  ///< In the module, so that it is the same in every run.
  Language language = Language::kNative;
};

/// Indexes into Capture::frames, innermost first, with an interpreter's frames after the native
/// ones. Allocator wrappers may stay in: the views fold them away.
using Stack = std::vector<uint32_t>;

/// An index into Capture::processes. Process ids may repeat; these do not.
using ProcessIndex = uint32_t;

/// What a process, or one site, did with the heap.
struct HeapUse {
  Estimate allocations;
  Estimate allocated_bytes;
  Estimate peak_bytes;    ///< Live at the peak of the process that allocated them.
  Estimate leaked_bytes;  ///< Live at its end.
};

enum class SiteKind : uint8_t {
  kMalloc,        ///< Blocks from malloc.
  kObject,        ///< Objects in an interpreter's or a collector's own heap.
  kMapping,       ///< An mmap or brk arena, less the objects known to be in it.
  kData,          ///< A module's data segment, or a thread's stack.
  kHoles,         ///< Free space and bookkeeping between blocks.
  kUnattributed,  ///< What remains of the exact total.
};

/// An owner of memory. The views add up sites that look alike, so a stack may occur many times.
struct Site {
  SiteKind kind = SiteKind::kMalloc;
  Stack stack;
  std::string name;  ///< What to call it when it has no stack, such as `libruby.so data`.
  std::string type;  ///< The type of its objects, on a cowherd heap.
  std::optional<ProcessIndex> process;  ///< Who allocated, unless several are added up.
  Estimate copied_bytes;                ///< Over all sites, these add up to the family's.
  /// Of copied_bytes, those in blocks that were written; the rest only shared a page with
  /// something written. Absent when the blocks were not compared.
  std::optional<uint64_t> written_bytes;
  uint64_t changed_bytes = 0;  ///< Bytes of its blocks that really differ, over all copies.
  Causes causes;               ///< Of the pages that it lies on, where known.
  HeapUse heap;
};

/// Code whose page faults made copies.
struct Writer {
  Stack stack;  ///< Empty for copies whose writer was not seen.
  Estimate copied_bytes;
};

/// One process at one time.
struct Moment {
  uint64_t time_ms = 0;  ///< Like every time here, since the run began.
  uint64_t shared_bytes = 0;
  uint64_t copied_bytes = 0;
  uint64_t fresh_bytes = 0;
};

enum class EventKind : uint8_t { kFork, kExec, kMinorCollection, kMajorCollection, kCompaction };

struct Event {
  uint64_t time_ms = 0;
  EventKind kind = EventKind::kFork;
};

/// A worker is a forked child that still runs its parent's program.
enum class Role : uint8_t { kRoot, kWorker, kHelper };

struct Process {
  pid_t pid = 0;
  pid_t parent_pid = 0;
  std::optional<ProcessIndex> parent;  ///< Parents come before their children.
  Role role = Role::kRoot;
  uint64_t count = 1;  ///< Above 1 for short-lived processes folded together: sizes are of one.
  std::string command;
  std::string ended;  ///< `exit 0`, `SIGKILL`, `exec`, `running` or `unknown`.
  uint64_t start_ms = 0;
  uint64_t end_ms = 0;  ///< Or the time of the capture, while it runs.
  /// How long before end_ms it was last measured; 0 when it was measured as it ended.
  uint64_t age_ms = 0;

  // At the moment of its largest private (copied and fresh) memory.
  uint64_t shared_bytes = 0;
  uint64_t copied_bytes = 0;
  uint64_t fresh_bytes = 0;

  uint64_t peak_resident_bytes = 0;
  HeapUse heap;              ///< Of the blocks that it allocated itself.
  Estimate inherited_bytes;  ///< Inherited blocks that were still live at its end.
  std::vector<Moment> timeline;
  std::vector<Event> events;
};

/// Allocations larger than the previous bucket's limit, and no larger than this one's.
struct SizeBucket {
  uint64_t up_to_bytes = 0;
  Estimate allocations;
  Estimate allocated_bytes;
};

/// One kind of the parent's memory: its resident pages in address order, in cells of
/// PageMap::pages_per_cell.
struct PageRegion {
  std::string name;
  uint64_t address = 0;
  std::vector<uint32_t> resident;  ///< For each cell, the pages that were resident at the fork.
  std::vector<uint32_t> copies;    ///< For each cell, the duplicates of those pages.
};

/// The heap that workers inherited, when the family's copied bytes peaked. The views draw every
/// cell, so pages_per_cell should keep them to some tens of thousands.
struct PageMap {
  uint32_t pages_per_cell = 1;
  std::vector<PageRegion> regions;
};

struct Capture {
  std::string version;  ///< Of the cowherd that recorded it.
  std::vector<std::string> command;
  std::vector<std::string> options;  ///< Those of `cowherd run` that would measure it alike again.
  bool running = false;              ///< Written while the family was still alive.
  uint64_t duration_ms = 0;
  uint64_t sample_bytes = 0;  ///< The mean distance between samples; 0 when all were recorded.
  uint64_t page_bytes = 4096;
  uint64_t memory_limit_bytes = 0;  ///< The cgroup's limit, or else the machine's memory.
  std::string malloc;   ///< `glibc`, `jemalloc`, `mimalloc`, `tcmalloc`, `cowherd` or a path.
  std::string runtime;  ///< Such as `ruby 3.1.2` or `python 3.11.2`; empty when there is none.

  uint64_t peak_pss_bytes = 0;
  uint64_t final_pss_bytes = 0;  ///< The last time that all of the family's workers were alive.
  uint64_t copied_bytes = 0;     ///< The peak of duplicates among processes alive together.
  Causes causes;
  uint64_t parent_wrote_bytes = 0;  ///< Of copied_bytes, as far as the side is known.
  uint64_t children_wrote_bytes = 0;

  std::vector<Process> processes;
  std::vector<Frame> frames;
  std::vector<Site> sites;
  std::vector<Writer> writers;
  std::vector<SizeBucket> sizes;  ///< In rising order.
  PageMap page_map;
  /// One line for each thing that could not be measured, with the reason and the remedy.
  std::vector<std::string> notes;
};

}  // namespace cowherd
