// Decides how many free pages a heap keeps resident. There is no thread to do it later, so pages
// go back at once, until the program shows that it comes back for them.
#pragma once

#include "allocator/page_heap.h"

namespace cowherd {

/// Guarded by the lock of its heap.
class Retention {
 public:
  /// To be called after pages were taken or released, and now and then.
  void review(PageHeap& pages);
  /// Returns every free page, and forgets what was learned.
  void release_all(PageHeap& pages);

 private:
  void trim(PageHeap& pages, size_t keep);

  size_t resident_ = 0;   ///< Used and dirty bytes at the last review.
  size_t purged_ = 0;     ///< Given back lately, and not taken again.
  size_t allowance_ = 0;  ///< Twice what was given back and taken again: so much more is kept.
  size_t idle_ = 0;       ///< The fewest dirty bytes during this second.
  int64_t second_started_ms_ = 0;
};

}  // namespace cowherd
