// Why one version of a selected page differs from the version that it was copied from.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/analyse/heap_profile.h"
#include "tools/capture/capture.h"

namespace cowherd::analyse {

struct Verdict {
  /// An inherited block that has a stack, as far as it lies on the page.
  struct Witness {
    SiteKey site;
    uint64_t block_size;
    uint32_t bytes;
    uint32_t changed_bytes;
  };

  Cause cause = Cause::kUnknown;
  uint32_t changed_bytes = 0;  ///< Anywhere on the page.
  std::vector<Witness> witnesses;
};

}  // namespace cowherd::analyse
