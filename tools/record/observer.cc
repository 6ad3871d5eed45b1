#include "tools/record/observer.h"

#include <fmt/format.h>

#include <cstring>

#include "allocator/os/memory.h"
#include "tools/analyse/duplicates.h"
#include "tools/kernel/processes.h"
#include "tools/record/libraries.h"

namespace cowherd::recording {
namespace {

using analyse::kPageBytes;
using preload::Kind;
using preload::Record;

/// Stands for a frame of the shim, which no stack keeps.
constexpr analyse::CallId kOwnCall = UINT32_MAX;

bool is_in_shim(symbols::CodeAddress code) {
  return code.module != nullptr && code.module->path.ends_with(preload::kShimName);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

EventKind event_kind(uint8_t detail) {
  switch (static_cast<preload::TimelineEvent>(detail)) {
    case preload::TimelineEvent::kMinorCollection:
      return EventKind::kMinorCollection;
    case preload::TimelineEvent::kCompaction:
      return EventKind::kCompaction;
    default:
      return EventKind::kMajorCollection;
  }
}

}  // namespace

uint64_t Run::now_ms() const {
  return (std::chrono::steady_clock::now() - started) / std::chrono::milliseconds(1);
}

void Run::note(std::string line) {
  constexpr size_t kMostNotes = 20;
  if (notes.size() < kMostNotes) notes.insert(std::move(line));
}

Observer::Observer(Run& run, pid_t pid, std::shared_ptr<analyse::ProcessLog> log)
    : run_(run), reader_(pid), log_(std::move(log)), code_(run.modules, reader_.mappings()) {}

void Observer::attach(analyse::Member member, SharedMemory<preload::Ring> ring) {
  member_ = std::move(member);
  ring_ = std::move(ring);
  was_attached_ = true;
  log_->live_heap = &member_->heap();
  if (member_->birth()) {
    log_->add(Moment{.time_ms = run_.now_ms(), .shared_bytes = member_->birth()->resident.bytes()});
  }
  if (run_.settings.track_blocks) {
    member_->read_page = std::bind_front(&ProcessReader::read_page, &reader_);
  }
}

void Observer::close(bool by_exec) {
  for (; drain(); release()) continue;
  if (member_) log_->process.inherited_bytes = member_->inherited_bytes().estimate();
  log_->close_heap(by_exec);
  member_.reset();
  ring_.reset();
  is_closed_ = true;
}

// The ring is in the program's power, so nothing read from it is trusted to be in range.
std::optional<Record> Observer::drain() {
  if (!ring_) return std::nullopt;
  const uint32_t written = ring_->written.load(std::memory_order_acquire);
  if (written == position_) return std::nullopt;
  std::optional<Record> request;
  code_is_current_ = false;
  while (position_ != written && !request) {
    Record record{};
    std::memcpy(&record, ring_->at(position_), sizeof record);
    if (const uint32_t left = written - position_;
        left > preload::Ring::kBytes || record.length() > left ||
        record.payload_bytes > preload::kLargestPayload) {
      run_.note("some records were damaged by a stray write, so sites may be incomplete");
      position_ = written;
    } else if (record.is_request()) {
      request = record;
    } else {
      apply(record, {ring_->at(position_) + sizeof record, record.payload_bytes});
      position_ += record.length();
    }
  }
  publish();
  return request;
}

void Observer::release() {
  if (!ring_) return;
  position_ += sizeof(Record);
  publish();
}

void Observer::publish() {
  if (ring_->lost_records.load(std::memory_order_relaxed) != 0) {
    run_.note("records were dropped while cowherd was stopped, so sites and counts are incomplete");
  }
  const uint32_t before = ring_->read.exchange(position_);
  bytes_read_ += position_ - before;
  if (before != position_) ring_->read.wake_all();
}

void Observer::apply(const Record& record, std::span<const std::byte> payload) {
  constexpr uint64_t kLargestRange = uint64_t{1} << 46;
  const auto level = static_cast<preload::Level>(record.detail % preload::kLevels);
  const analyse::Range range{record.address, record.address + std::min(record.size, kLargestRange)};
  const analyse::Range pages{range.start, range.end_page() * kPageBytes};
  const analyse::StackId stack =
      record.stack < slots_.size() ? slots_[record.stack] : analyse::kNoStack;
  switch (record.kind) {
    case Kind::kAllocate:
      return member_->allocate(level, range, stack, record.flags);
    case Kind::kRelease:
      return member_->release(level, record.address);
    case Kind::kRestore:
      return member_->restore(level, record.address);
    case Kind::kMove:
      return member_->move(level, record.address, record.size);
    case Kind::kContents:
      return member_->compare(level, record.size, record.address, payload);
    case Kind::kMap: {
      const analyse::StackId maker = stack == analyse::kNoStack ? analyse::kEmptyStack : stack;
      return member_->map({pages, static_cast<preload::MappingOwner>(record.detail), maker,
                           run_.stacks.innermost(maker)});
    }
    case Kind::kUnmap:
      return member_->unmap(pages);
    case Kind::kDiscard:
      return member_->discard(pages);
    case Kind::kStack:
      return define_stack(record, payload);
    case Kind::kName: {
      const std::string_view function = as_text(payload).substr(0, record.size);
      return run_.stacks.define_name(record.address,
                                     static_cast<preload::SourceLanguage>(record.detail), function,
                                     as_text(payload).substr(function.size()));
    }
    case Kind::kUnload:
      calls_.clear();
      code_ = {};
      code_is_current_ = false;
      return;
    case Kind::kReaped:
      return run_.reaped.push_back({record.address, record.size});
    case Kind::kEvent:
      return log_->add(Event{run_.now_ms(), event_kind(record.detail)});
    case Kind::kRuntime:
      log_->runtime = as_text(payload);
      return;
    case Kind::kNote:
      return run_.note(std::string(as_text(payload)));
    case Kind::kStarted:
      return start(record);
    default:
      return;
  }
}

void Observer::start(const Record& record) {
  const std::optional<symbols::CodeAddress> code = locate(record.address);
  log_->malloc = code && code->module ? malloc_name(code->module->path) : "";
  if ((record.flags & preload::kOwnMalloc) != 0) {
    log_->malloc = "built in";
    run_.note(fmt::format(
        "{} has a malloc of its own built in, so its sites are arenas and not blocks, and no "
        "other malloc can be preloaded",
        log_->program()));
  }
  if ((record.flags & preload::kNoUnwinder) != 0) {
    run_.note("stacks are one frame deep: libunwind.so.8 did not load; on Debian it is libunwind8");
  }
}

std::optional<symbols::CodeAddress> Observer::locate(uintptr_t address) {
  std::optional<symbols::CodeAddress> code = code_.find(address);
  if (code || std::exchange(code_is_current_, true)) return code;
  if (const auto mappings = reader_.mappings(); !mappings.empty()) code_ = {run_.modules, mappings};
  return code_.find(address);
}

void Observer::define_stack(const Record& record, std::span<const std::byte> payload) {
  std::vector<analyse::CallId> calls;
  for (uint64_t depth = 0; depth < record.size && payload.size() >= sizeof(uintptr_t); ++depth) {
    uintptr_t return_address = 0;
    std::memcpy(&return_address, payload.data(), sizeof return_address);
    payload = payload.subspan(sizeof return_address);
    auto [known, is_new] = calls_.try_emplace(return_address, kOwnCall);
    if (is_new) {
      // One byte back is inside the call.
      const auto code = locate(return_address - 1).value_or(symbols::CodeAddress{});
      if (!is_in_shim(code)) known.value() = run_.stacks.intern(code);
    }
    if (known->second != kOwnCall) calls.push_back(known->second);
  }
  for (preload::SourceFrame frame; payload.size() >= sizeof frame;) {
    std::memcpy(&frame, payload.data(), sizeof frame);
    payload = payload.subspan(sizeof frame);
    calls.push_back(run_.stacks.intern(frame));
  }
  slots_.resize(preload::kStackSlots, analyse::kEmptyStack);
  slots_[record.stack % preload::kStackSlots] = run_.stacks.intern(calls);
}

void Observer::note_fault(const Fault& fault) {
  const analyse::PageNumber page = fault.address / kPageBytes;
  if (!member_ || !member_->baseline().holds(page)) return;
  std::vector<analyse::CallId> calls;
  for (const auto code : run_.walker.walk(fault.stack, std::bind_front(&Observer::locate, this))) {
    if (!is_in_shim(code)) calls.push_back(run_.stacks.intern(code));
  }
  member_->note_writer(page, run_.stacks.intern(calls));
}

bool Observer::read_memory(Reading reading) {
  const std::optional<ProcessReader::Counters> counters = reader_.counters();
  if (is_closed_ || !counters) return false;
  Process& process = log_->process;
  process.peak_resident_bytes =
      std::max(process.peak_resident_bytes, reader_.peak_resident_bytes());
  if (!reader_.can_read_pages() && counters->has_memory) {
    run_.note(fmt::format(
        "cannot read the pages of {}: it is setuid, or changed user or forbade inspection before "
        "it forked; run as root to measure it",
        log_->program()));
  }
  if (reading == Reading::kPages && member() != nullptr) return read_pages(*counters, true);
  const std::optional<kernel::MemoryUse> use = reader_.memory_use();
  if (!use || !reader_.runs_same_program()) return false;
  const bool has_huge_pages = use->anonymous_huge != 0;
  if (member() != nullptr && !read_pages(*counters, has_huge_pages)) return false;
  if (has_huge_pages && has_relatives() && !ProcessReader::kernel_finds_ranges()) {
    run_.note("copied bytes are approximate: before Linux 6.7, huge pages cannot be told apart");
  }
  use_ = *use;
  at_pages_ = counters;
  if (reading == Reading::kPagesAndTotals) at_totals_ = at_survey_;
  return true;
}

bool Observer::read_pages(const ProcessReader::Counters& counters, bool may_have_huge_pages) {
  std::optional<analyse::Scan> scan = reader_.scan(may_have_huge_pages);
  if (!scan) return false;
  member_->faults += counters.faults - at_pages_.value_or(ProcessReader::Counters{}).faults;
  member_->update(std::move(*scan));
  code_is_current_ = false;
  log_->process.inherited_bytes = member_->inherited_bytes().estimate();
  at_pages_ = counters;
  return true;
}

uint64_t Observer::growth_since(const std::optional<ProcessReader::Counters>& then) const {
  const std::optional<ProcessReader::Counters> now = reader_.counters();
  if (is_closed_ || !now) return 0;
  const ProcessReader::Counters before = then.value_or(ProcessReader::Counters{});
  // A copy takes a fault. A fresh huge page takes only one, but shows in the resident size.
  const uint64_t grown = now->resident_bytes - std::min(now->resident_bytes, before.resident_bytes);
  const bool is_newborn = !then && member_ && member_->birth();
  return std::max((now->faults - before.faults) * kPageBytes, is_newborn ? 0 : grown);
}

void Observer::expect_shutdown() {
  constexpr uint64_t kLongestShutdownMs = 10'000;
  if (log_->process.role == Role::kWorker && !is_shutting_down()) {
    shutdown_until_ms_ = run_.now_ms() + kLongestShutdownMs;
  }
}

void Observer::log_memory(analyse::Members family) {
  Moment moment{.shared_bytes = use_.shared_dirty, .fresh_bytes = use_.private_dirty};
  if (member() != nullptr) moment = analyse::split_memory(*member_, family);
  if (is_shutting_down()) {
    const uint64_t before = log_->private_bytes();
    if (moment.copied_bytes + moment.fresh_bytes > before + before / 10 + 4 * kMiB) {
      run_.note("workers took more memory while they shut down; that is left out");
    }
    return;
  }
  moment.time_ms = run_.now_ms();
  log_->add(moment);
  // Workers set their titles.
  if (log_->process.role == Role::kWorker) {
    std::string title = kernel::read_command(log_->process.pid);
    if (reader_.runs_same_program()) log_->set_command(std::move(title));
  }
}

uint64_t Observer::proportional_bytes() const {
  // We map its ring too.
  const uint64_t ring_bytes = std::min<uint64_t>(bytes_read_, sizeof(preload::Ring)) / 2;
  const uint64_t own = member_ ? member_->profiler_bytes() + ring_bytes : 0;
  return use_.proportional - std::min(use_.proportional, own);
}

}  // namespace cowherd::recording
