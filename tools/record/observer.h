// Watches one program in one process, from its birth to its exit or exec.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/analyse/history.h"
#include "tools/analyse/member.h"
#include "tools/record/fault_sampler.h"
#include "tools/record/process_reader.h"

namespace cowherd::recording {

/// What the observers of one run have in common.
struct Run {
  preload::Settings settings;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  symbols::Modules modules;
  symbols::StackWalker walker;
  analyse::StackTable stacks;
  analyse::SizeHistogram sizes;
  std::set<std::string> notes;
  std::vector<std::pair<pid_t, int>> reaped;  ///< Wait statuses that are yet to be filed.

  [[nodiscard]] uint64_t now_ms() const;
  void note(std::string line);
};

class Observer {
 public:
  Observer(Run& run, pid_t pid, std::shared_ptr<analyse::ProcessLog> log);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  /// Without this, as for a static program, there are only the kernel's totals.
  void attach(analyse::Member member, SharedMemory<preload::Ring> ring);
  /// Files its heap profile and lets go of its memory.
  void close(bool by_exec);

  /// Applies records up to the first that asks for a measurement. That one is returned, and its
  /// sender waits until release().
  std::optional<preload::Record> drain();
  void release();
  void note_fault(const Fault& fault);

  /// The kernel's totals take longer to read than the pages, and only the family's peak needs them.
  enum class Reading { kPages, kPagesAndTotals };
  /// False if it failed. Where its pages cannot be followed, it always reads the totals.
  bool read_memory(Reading reading);
  /// What a process copies during a survey outdates the readings of its relatives that were taken
  /// before, so it counts as growth even if its own reading has it.
  void survey_begins() { at_survey_ = reader_.counters(); }
  /// Bounds on the private memory that it can have gained since each kind of reading.
  [[nodiscard]] uint64_t growth_since_pages() const { return growth_since(at_pages_); }
  [[nodiscard]] uint64_t growth_since_totals() const { return growth_since(at_totals_); }
  /// A worker that is told to stop may take its heap apart, and so copy all of it. That says
  /// nothing about its working life, and is kept out of the figures unless it lives on.
  void expect_shutdown();
  [[nodiscard]] bool is_shutting_down() const { return run_.now_ms() < shutdown_until_ms_; }
  /// Adds the latest reading to its log.
  void log_memory(std::span<const analyse::Member* const> family);

  [[nodiscard]] const ProcessReader& reader() const { return reader_; }
  [[nodiscard]] bool was_attached() const { return was_attached_; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool was_read() const { return at_pages_.has_value(); }
  [[nodiscard]] bool has_relatives() const { return member_ && member_->has_relatives(); }
  /// Null unless its pages can be followed.
  [[nodiscard]] analyse::Member* member() {
    return member_ && reader_.can_read_pages() ? &*member_ : nullptr;
  }
  /// At the latest reading, without the profiler's own.
  [[nodiscard]] uint64_t proportional_bytes() const;
  [[nodiscard]] const std::shared_ptr<analyse::ProcessLog>& log() const { return log_; }

 private:
  void apply(const preload::Record& record, std::span<const std::byte> payload);
  void start(const preload::Record& record);
  void define_stack(const preload::Record& record, std::span<const std::byte> payload);
  std::optional<symbols::CodeAddress> locate(uintptr_t address);
  void publish();
  bool read_pages(const ProcessReader::Counters& counters, bool may_have_huge_pages);
  [[nodiscard]] uint64_t growth_since(const std::optional<ProcessReader::Counters>& then) const;

  Run& run_;
  ProcessReader reader_;
  std::shared_ptr<analyse::ProcessLog> log_;
  std::optional<analyse::Member> member_;
  bool was_attached_ = false;
  bool is_closed_ = false;

  SharedMemory<preload::Ring> ring_;
  uint32_t position_ = 0;
  uint64_t bytes_read_ = 0;
  std::vector<analyse::StackId> slots_;
  symbols::CodeMap code_;
  bool code_is_current_ = false;  ///< Read during this drain, so not worth reading again.
  tsl::robin_map<uint64_t, analyse::CallId, analyse::AddressHash> calls_;

  uint64_t shutdown_until_ms_ = 0;
  kernel::MemoryUse use_;
  std::optional<ProcessReader::Counters> at_pages_;
  std::optional<ProcessReader::Counters> at_totals_;
  std::optional<ProcessReader::Counters> at_survey_;
};

}  // namespace cowherd::recording
