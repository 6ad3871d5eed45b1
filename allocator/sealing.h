// Sealing. After a fork, filling a hole in a shared OS page copies all of the page, live
// neighbours included. So both sides stop filling the holes of the spans they hold, and open parts
// of them again only where a write would copy nothing that is live.
#pragma once

#include <atomic>

#include "allocator/bin.h"
#include "allocator/os/pagemap.h"

namespace cowherd {

/// Seals a span that is in use. Done before the fork, the write is shared by both sides. The
/// caller holds the lock of the span's bin.
void seal(Span& span);

/// Gives up on sharing a span, and takes it off its list.
void unseal(Span& span);

/// Opens the parts of a sealed span that are wholly free, absent, or already this process's own.
/// Without a readable pagemap that is the wholly free ones. The caller files the span again.
void reopen(Span& span, const os::Pagemap& pagemap);

/// Decides, for one heap, when sealed holes are used again. Threads may share it.
class Sealing {
 public:
  void after_fork_in_parent() { reset(true); }
  void after_fork_in_child() {
    reset(false);
    passed_over_.store(0, std::memory_order_relaxed);
  }

  /// To be asked, under the bin's lock, before a heap of `heap_bytes` grows for that bin. Removes
  /// and returns a span with a slot to fill instead, or returns null.
  [[nodiscard]] Span* instead_of_growing(Bin& bin, size_t heap_bytes);

 private:
  void reset(bool capped);
  Span* probe(Bin& bin);

  /// The fresh bytes taken while sealed holes stood by, less the holes that came back since.
  std::atomic<size_t> passed_over_ = 0;
  /// A parent that forks again and again would grow without end, so it passes over only so much.
  /// A child has no cap: it can waste no more than the holes that it inherited.
  std::atomic<bool> capped_ = false;
  std::atomic<unsigned> vain_probes_ = 0;
};

}  // namespace cowherd
