// The tables that the text reports are made of.
#pragma once

#include <vector>

#include "tools/capture/capture.h"
#include "tools/render/rows.h"
#include "tools/support/page.h"

namespace cowherd {

/// How each process ended, and its shared, copied and fresh memory. Past `most` rows, the smallest
/// processes share one.
[[nodiscard]] Table process_table(const Capture& capture, size_t most);

/// Each process's heap beside its resident memory, for the `most` largest.
[[nodiscard]] Table heap_table(const Capture& capture, size_t most);

/// The first `most` of `rows`, and one more row for the rest.
[[nodiscard]] Table site_table(const std::vector<Row>& rows, Metric metric, size_t most);

[[nodiscard]] Table cause_table(const Capture& capture);
[[nodiscard]] Table type_table(const Capture& capture, size_t most);

/// The histogram of allocation sizes, with neighbours merged until it has `most` rows.
[[nodiscard]] Table size_table(const Capture& capture, size_t most);

}  // namespace cowherd
