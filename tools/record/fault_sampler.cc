#include "tools/record/fault_sampler.h"

#include <asm/perf_regs.h>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "allocator/os/memory.h"
#include "tools/support/file.h"

namespace cowherd::recording {
namespace {

/// The kernel stores the chosen registers in the order of their numbers.
#if defined(__x86_64__)
constexpr uint64_t kRegisters = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
struct Registers {
  uint64_t frame, stack, instruction;
  static constexpr uint64_t link = 0;
};
#else
constexpr uint64_t kRegisters = uint64_t{0b1111} << PERF_REG_ARM64_X29;
struct Registers {
  uint64_t frame, link, stack, instruction;
};
#endif

constexpr uint32_t kStackBytes = 8192;

/// The size of what was asked for is fixed, unless the thread has no registers of a 64-bit program.
struct Sample {
  perf_event_header header;
  uint32_t pid, thread;
  uint64_t address;
  uint64_t abi;
  Registers registers;
  uint64_t stack_room;
  std::byte stack[kStackBytes];
  uint64_t stack_bytes;
  uint64_t page_bytes;  ///< 0 if there was no page: a first touch.
};

struct Loss {
  perf_event_header header;
  uint64_t id, count;
};

std::string explain_refusal(int error) {
  const int paranoia =
      std::atoi(try_read_file("/proc/sys/kernel/perf_event_paranoid").value_or("").c_str());
  if ((error == EACCES || error == EPERM) && paranoia > 2) {
    return fmt::format(
        "kernel.perf_event_paranoid is {}; `sudo sysctl kernel.perf_event_paranoid=2` allows them",
        paranoia);
  }
  if (error == EINVAL) return "this kernel cannot sample page sizes; Linux 5.11 and later can";
  return fmt::format(
      "perf_event_open is refused ({}); in a container, `--cap-add PERFMON` allows it",
      std::strerror(error));
}

/// `bytes` may wrap round the end of the ring.
void copy_out(const perf_event_mmap_page& ring, uint64_t position, void* target, size_t bytes) {
  const auto* data = reinterpret_cast<const std::byte*>(&ring) + ring.data_offset;
  const size_t offset = position % ring.data_size;
  const size_t first = std::min<size_t>(bytes, ring.data_size - offset);
  std::memcpy(target, data + offset, first);
  std::memcpy(static_cast<std::byte*>(target) + first, data, bytes - first);
}

template <class Value>
Value read_at(const perf_event_mmap_page& ring, uint64_t position) {
  Value value;
  copy_out(ring, position, &value, sizeof value);
  return value;
}

}  // namespace

FaultSampler::FaultSampler(pid_t process, uint64_t period) : ready_(epoll_create1(EPOLL_CLOEXEC)) {
  perf_event_attr event{};
  event.type = PERF_TYPE_SOFTWARE;
  event.size = sizeof event;
  event.config = PERF_COUNT_SW_PAGE_FAULTS;
  event.sample_period = period;
  event.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | PERF_SAMPLE_REGS_USER |
                      PERF_SAMPLE_STACK_USER | PERF_SAMPLE_DATA_PAGE_SIZE;
  event.sample_regs_user = kRegisters;
  event.sample_stack_user = kStackBytes;
  event.disabled = event.inherit = 1;
  event.exclude_kernel = event.exclude_hv = 1;
  // An event that children inherit can have a ring only if it is bound to one processor.
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    os::Descriptor opened(static_cast<int>(
        syscall(SYS_perf_event_open, &event, process, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
    if (opened) rings_.push_back({std::move(opened), nullptr});
  }
  if (rings_.empty()) {
    refusal_ = explain_refusal(errno);
    return;
  }
  // The rings count as locked memory, of which the user may have little left.
  size_t bytes = std::clamp(std::bit_floor(16 * kMiB / rings_.size()), 256 * kKiB, 2 * kMiB);
  while (bytes >= 64 * kKiB && !map_rings(bytes)) bytes /= 2;
  if (bytes < 64 * kKiB) {
    refusal_ = "no locked memory is left for their samples; raise `ulimit -l`";
    rings_.clear();
  }
  for (const CpuRing& ring : rings_) {
    epoll_event interest{.events = EPOLLIN | EPOLLET, .data = {}};
    epoll_ctl(ready_.get(), EPOLL_CTL_ADD, ring.event.get(), &interest);
  }
}

bool FaultSampler::map_rings(size_t data_bytes) {
  for (CpuRing& ring : rings_) ring.header = nullptr;
  return std::ranges::all_of(rings_, [&](CpuRing& ring) {
    ring.header = map_shared<perf_event_mmap_page>(ring.event, os::page_size() + data_bytes);
    return ring.header != nullptr;
  });
}

void FaultSampler::start() {
  for (const CpuRing& ring : rings_) ioctl(ring.event.get(), PERF_EVENT_IOC_ENABLE, 0);
}

void FaultSampler::drain(const std::function<void(const Fault&)>& visit) {
  if (rings_.empty()) return;
  epoll_event edges[16];
  epoll_wait(ready_.get(), edges, std::size(edges), 0);
  for (CpuRing& cpu : rings_) {
    perf_event_mmap_page& ring = *cpu.header;
    const uint64_t head = __atomic_load_n(&ring.data_head, __ATOMIC_ACQUIRE);
    for (uint64_t next = ring.data_tail; next < head;) {
      const auto header = read_at<perf_event_header>(ring, next);
      const uint64_t position = std::exchange(next, next + header.size);
      if (header.type == PERF_RECORD_LOST) lost_ += read_at<Loss>(ring, position).count;
      if (header.type != PERF_RECORD_SAMPLE || header.size != sizeof(Sample)) continue;
      ++seen_;
      if (read_at<uint64_t>(ring, position + offsetof(Sample, page_bytes)) == 0) continue;
      const auto sample = read_at<Sample>(ring, position);
      const Registers& at = sample.registers;
      visit({static_cast<pid_t>(sample.pid),
             sample.address,
             {at.instruction, at.stack, at.frame, at.link, {sample.stack, sample.stack_bytes}}});
    }
    __atomic_store_n(&ring.data_tail, head, __ATOMIC_RELEASE);
  }
}

}  // namespace cowherd::recording
