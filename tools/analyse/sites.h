// Shares the peak's duplicates out among those who owned the pages at the fork.
#pragma once

#include "tools/analyse/causes.h"

namespace cowherd::analyse {

/// One page fault in this many is sampled. It is prime, so as not to keep step with a loop.
inline constexpr uint64_t kFaultPeriod = 61;

/// Fills in the copied bytes, causes, sites, writers and page map.
void describe_peak(const Peak& peak, Sampling sampling, StackTable::Exporter& stacks,
                   Capture& capture);

}  // namespace cowherd::analyse
