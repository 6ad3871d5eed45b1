// The memory of one living process, as its records and the kernel describe it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>

#include "tools/analyse/baseline.h"
#include "tools/analyse/heap_profile.h"
#include "tools/analyse/snapshot.h"

namespace cowherd::analyse {

/// One reading of a process's anonymous pages.
struct Scan {
  std::vector<kernel::Mapping> mappings;
  PageSet present;
  PageSet exclusive;
  PageSet huge;
};

/// What happened on a selected page since the latest fork, and can no longer be seen on it.
struct PageLog {
  std::array<bool, preload::kLevels> reused{};  ///< A new block overlapped it.
  /// For each inherited block that has gone, by address: the bytes that it had changed.
  std::map<uint64_t, uint32_t> changed;
};

class Member {
 public:
  /// Fills a buffer with the bytes of a page that is present.
  using ReadPage = std::function<bool(PageNumber, std::span<std::byte>)>;

  Member(Sampling sampling, SizeHistogram& sizes) : sampling_(sampling), sizes_(&sizes) {}

  // The shim's records.
  void allocate(preload::Level level, Range range, StackId stack, uint8_t flags);
  void release(preload::Level level, uint64_t address);
  void restore(preload::Level level, uint64_t address);
  void move(preload::Level level, uint64_t address, uint64_t destination);
  /// `bytes` are those at `address`, of the block that starts at `owner`.
  void compare(preload::Level level, uint64_t owner, uint64_t address,
               std::span<const std::byte> bytes);
  void map(const MappingTable::Entry& entry);
  void unmap(Range range);
  void discard(Range range);

  /// Takes the profiler's own pages out of the scan.
  void update(Scan scan);
  void note_writer(PageNumber page, StackId stack) { writers_[page] = stack; }

  /// Comes right after update(), while the process waits to fork. Returns the child.
  [[nodiscard]] Member fork(ForkId id);

  /// How a selected page, which is exclusive, differs from its saved copy.
  [[nodiscard]] Verdict judge(PageNumber page) const;

  /// Whether a process with the same forked ancestor is alive or about to be.
  [[nodiscard]] bool has_relatives() const { return kin_.use_count() > 1; }
  [[nodiscard]] bool is_related_to(const Member& other) const { return kin_ == other.kin_; }
  [[nodiscard]] bool has_forked() const { return latest_ != birth_; }
  /// Null unless it was born by a fork.
  [[nodiscard]] const std::shared_ptr<const Snapshot>& birth() const { return birth_; }
  [[nodiscard]] const Snapshot& latest_fork() const { return *latest_; }
  [[nodiscard]] const Baseline& baseline() const { return baseline_; }
  [[nodiscard]] const Scan& scan() const { return scan_; }
  /// Huge pages that have stayed whole since the latest fork. The kernel describes each by its
  /// first part alone, but any write would have split it: it is the inherited version.
  [[nodiscard]] const PageSet& whole_huge() const { return whole_huge_; }
  [[nodiscard]] const std::unordered_map<PageNumber, StackId>& writers() const { return writers_; }
  [[nodiscard]] const HeapProfile& heap() const { return heap_; }
  [[nodiscard]] Tally inherited_bytes() const { return inherited_bytes_; }
  /// The profiler's part of the process's proportional memory, less the ring.
  [[nodiscard]] uint64_t profiler_bytes() const { return profiler_bytes_; }

  /// Empty when no page is to be saved or judged.
  ReadPage read_page;
  /// Since its latest fork. It tells the side that wrote when the contents cannot.
  uint64_t faults = 0;

 private:
  BlockTable& table(preload::Level level) { return blocks_[static_cast<size_t>(level)]; }
  void account_release(preload::Level level, const Block& block);
  void note_reuse(preload::Level level, Range range);
  [[nodiscard]] Verdict judge(PageNumber page, std::span<const std::byte> now) const;
  void save_selected(PageNumber page);

  Sampling sampling_;
  SizeHistogram* sizes_;
  uint16_t generation_ = 0;
  std::shared_ptr<void> kin_ = std::make_shared<char>();

  BlockTables blocks_;
  Block last_released_;
  MappingTable mappings_;
  HeapProfile heap_;
  Tally inherited_bytes_;

  std::shared_ptr<const Snapshot> birth_;
  std::shared_ptr<const Snapshot> latest_;
  Baseline baseline_;
  PageSet whole_huge_;
  std::unordered_map<PageNumber, PageLog> logs_;
  std::unordered_map<PageNumber, StackId> writers_;

  Scan scan_;
  uint64_t profiler_bytes_ = 0;
};

}  // namespace cowherd::analyse
