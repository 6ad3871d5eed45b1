#include "preload/recorder.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "allocator/os/keep_errno.h"
#include "allocator/os/memory.h"
#include "preload/channel.h"
#include "preload/source_stack.h"
#include "preload/startup.h"
#include "preload/unwinder.h"

namespace cowherd::preload::recorder {

constinit thread_local ThreadState this_thread = {};
constinit int page_shift = 12;
constinit AddressSet tracked[kLevels];

namespace {

/// Larger blocks have pages of their own, which go when they do.
constexpr size_t kLargestCompared = 4 * kMiB;

constinit Settings settings;
/// Until a fork there is no saved page to compare with, and no page to count as inherited.
constinit bool has_forked = false;
constinit std::atomic<SourceWalker> source_walker = nullptr;
/// How far mapped memory has fallen. Racing threads only make it less exact.
constinit std::atomic<size_t> bytes_below_peak = 0;
constinit std::atomic<int64_t> last_peak_check = 0;
/// Some of the blocks recorded since the latest fork. Most die young, with nothing to compare.
constinit std::atomic<uintptr_t> newborns[512] = {};

uintptr_t newborn(Level level, Block block) { return block.address + static_cast<size_t>(level); }

std::atomic<uintptr_t>& newborn_entry(uintptr_t address) {
  return newborns[address / 16 % std::size(newborns)];
}

uint64_t next_random() {
  uint64_t bits = this_thread.random += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// Good to six digits, without bringing libm into the program.
double natural_log(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  const auto mantissa = std::bit_cast<double>((bits << 12 >> 12) | uint64_t{1023} << 52);
  const double z = (mantissa - 1) / (mantissa + 1);
  const double zz = z * z;
  return exponent * 0.6931471805599453 +
         2 * z * (1 + zz * (1.0 / 3 + zz * (1.0 / 5 + zz * (1.0 / 7 + zz / 9))));
}

/// Gaps are exponential, so whether a block is drawn depends on its size and on nothing else.
int64_t draw_gap(uint64_t mean) {
  if (mean == 0) return 0;
  const double uniform = static_cast<double>((next_random() >> 11) + 1) * 0x1p-53;
  return static_cast<int64_t>(-natural_log(uniform) * static_cast<double>(mean)) + 1;
}

void seed_thread() {
  this_thread.random = clock_nanoseconds() ^ address_of(&this_thread) << 16;
  this_thread.bytes_until_sample = draw_gap(settings.sample_bytes);
  this_thread.bytes_until_boost = draw_gap(settings.sample_bytes / kSelectedPageBoost);
}

bool is_due(int64_t& countdown, uint64_t mean) {
  if (countdown > 0) return false;
  countdown = draw_gap(mean);
  return true;
}

uint64_t last_page(Block block) {
  return (block.address + std::max<size_t>(block.size, 1) - 1) >> page_shift;
}

/// Apart, so that only interpreters pay for its buffers in stack space.
[[gnu::noinline]] void send_with_source(Record record, uintptr_t caller, const char* type) {
  SourceStack source;
  if (type != nullptr) source.add(SourceLanguage::kType, type, {}, 0);
  const size_t typed = source.frames().size();
  if (const SourceWalker walk = source_walker) walk(source);
  const size_t depth = source.frames().size() > typed ? kDeepestBelowSource : kDeepestStack;
  uintptr_t buffer[kDeepestStack + unwinder::kOwnFrames + kDeepestSource];
  std::span<uintptr_t> native = unwinder::backtrace({buffer, depth + unwinder::kOwnFrames}, caller);
  native = native.first(std::min(native.size(), depth));
  std::memcpy(native.data() + native.size(), source.frames().data(), source.frames().size_bytes());
  const std::span whole(native.data(), native.size() + source.frames().size());
  channel::send_with_stack(record, {std::as_bytes(whole), native.size()});
}

[[gnu::always_inline]] inline void send_with_stack(Record record, uintptr_t caller,
                                                   const char* type) {
  const Pause pause;
  const os::KeepErrno keep;
  if (source_walker != nullptr || type != nullptr) return send_with_source(record, caller, type);
  uintptr_t buffer[kDeepestStack + unwinder::kOwnFrames];
  const std::span<const uintptr_t> native = unwinder::backtrace(buffer, caller);
  channel::send_with_stack(record, {std::as_bytes(native), native.size()});
}

Record record_of(Kind kind, Level level, Block block) {
  return {.kind = kind,
          .detail = static_cast<uint8_t>(level),
          .address = block.address,
          .size = block.size};
}

/// `bytes` is where the contents of `block` can be read now.
void send_contents(Level level, Block block, uintptr_t bytes) {
  if (!has_forked || block.size > kLargestCompared) return;
  if (newborn_entry(block.address).load(std::memory_order_relaxed) == newborn(level, block)) return;
  const uintptr_t end = block.address + block.size;
  for (uintptr_t start = block.address; start < end;) {
    const uintptr_t stop = std::min(end, align_up(start + 1, kLargestPayload));
    if (is_selected(start >> page_shift)) {
      channel::send(record_of(Kind::kContents, level, {start, block.address}),
                    {reinterpret_cast<std::byte*>(bytes + (start - block.address)), stop - start});
    }
    start = stop;
  }
}

AddressSet& set_of(Level level) { return tracked[static_cast<size_t>(level)]; }

void draw_and_send(Level level, Block block, uintptr_t caller, uint8_t flags, const char* type) {
  ThreadState& thread = this_thread;
  if (thread.paused || block.address == 0) {
    // A draw that falls on no block of the program's must not pass to the next one.
    if (thread.random != 0) is_due(thread.bytes_until_sample, settings.sample_bytes);
    return;
  }
  const auto size = static_cast<int64_t>(block.size);
  if (thread.random == 0) [[unlikely]] {
    if (!start_recording()) return;
    seed_thread();
    thread.bytes_until_sample -= size;
  }
  if (!settings.track_blocks) {
    thread.bytes_until_sample = INT64_MAX / 2;
    return;
  }
  const bool sampled =
      is_due(thread.bytes_until_sample, settings.sample_bytes) || block.size >= kExactBytes;
  if (!sampled && !overlaps_selected_page(block)) return;
  if (!channel::is_open() || !set_of(level).insert(block.address)) return;

  Record record = record_of(Kind::kAllocate, level, block);
  if ((flags & kInPlace) == 0) {
    newborn_entry(block.address).store(newborn(level, block), std::memory_order_relaxed);
  }
  record.flags = flags | (sampled ? kSampled : 0);
  start_if_safe(caller);
  if (!sampled) thread.bytes_until_boost -= size;
  if (sampled || is_due(thread.bytes_until_boost, settings.sample_bytes / kSelectedPageBoost)) {
    send_with_stack(record, caller, type);
  } else {
    channel::send(record);
  }
}

}  // namespace

bool overlaps_selected_page(Block block) {
  for (uint64_t page = block.address >> page_shift; page <= last_page(block); ++page) {
    if (is_selected(page)) return true;
  }
  return false;
}

void start(const Settings& given) {
  page_shift = std::countr_zero(static_cast<unsigned>(getpagesize()));
  const bool ready = given.track_blocks && std::ranges::all_of(tracked, &AddressSet::reserve);
  settings = {given.sample_bytes, ready};
}

void before_fork() {
  has_forked = true;
  for (std::atomic<uintptr_t>& entry : newborns) entry.store(0, std::memory_order_relaxed);
}

void after_fork_in_child() { seed_thread(); }

// Flattened, since libunwind pays for every frame of ours that it must pass.
[[gnu::flatten, gnu::noinline]] void* record_allocation(Level level, Block block, uintptr_t caller,
                                                        uint8_t flags, const char* type) {
  draw_and_send(level, block, caller, flags, type);
  return reinterpret_cast<void*>(block.address);
}

void record_in_stream(int64_t& countdown, Block object, uintptr_t caller, const char* type) {
  if (this_thread.random == 0) seed_thread();
  is_due(countdown, settings.sample_bytes);
  std::swap(countdown, this_thread.bytes_until_sample);
  if (wants(object)) record_allocation(Level::kObject, object, caller, 0, type);
  std::swap(countdown, this_thread.bytes_until_sample);
}

void record_release(Level level, Block block) {
  set_of(level).erase(block.address);
  send_contents(level, block, block.address);
  channel::send(record_of(Kind::kRelease, level, block));
}

void record_restored(Level level, uintptr_t address) {
  set_of(level).insert(address);
  channel::send(record_of(Kind::kRestore, level, {address, 0}));
}

void record_move(Level level, Block from, uintptr_t destination) {
  if (!settings.track_blocks) return;
  const Block to{destination, from.size};
  if (is_tracked(level, from.address)) {
    set_of(level).erase(from.address);
    set_of(level).insert(destination);
    send_contents(level, from, destination);
    channel::send(record_of(Kind::kMove, level, {from.address, destination}));
  } else if (overlaps_selected_page(to)) {
    record_present(level, to);
  }
}

void record_present(Level level, Block block) {
  if (is_tracked(level, block.address) || !set_of(level).insert(block.address)) return;
  channel::send(record_of(Kind::kAllocate, level, block));
}

void before_giving_back(size_t bytes) {
  if ((bytes_below_peak += bytes) < kMiB) return;
  bytes_below_peak = 0;
  if (clock_nanoseconds() - last_peak_check < 20'000'000) return;
  if (channel::is_own()) channel::send_and_wait({.kind = Kind::kShrink});
  last_peak_check = clock_nanoseconds();
}

void record_if_discarded(Block block) {
  if (!has_forked || block.size < kExactBytes) return;
  const os::KeepErrno keep;
  const size_t page_bytes = size_t{1} << page_shift;
  unsigned char resident = 0;
  const uintptr_t middle = align_down(block.address + block.size / 2, page_bytes);
  if (mincore(reinterpret_cast<void*>(middle), page_bytes, &resident) == 0) return;
  channel::send({.kind = Kind::kDiscard, .address = block.address, .size = block.size});
}

void record_mapping(Block range, MappingOwner owner, uintptr_t caller) {
  const size_t below = bytes_below_peak;
  if (below != 0) bytes_below_peak = below - std::min(below, range.size);
  const Record record{.kind = Kind::kMap,
                      .detail = static_cast<uint8_t>(owner),
                      .address = range.address,
                      .size = range.size};
  if (owner != MappingOwner::kProgram || this_thread.paused || !settings.track_blocks) {
    channel::send(record);
  } else if (channel::is_open()) {
    send_with_stack(record, caller, nullptr);
  }
}

void set_source_walker(SourceWalker walk) { source_walker = walk; }

}  // namespace cowherd::preload::recorder
