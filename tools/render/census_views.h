// What `cowherd ps` prints.
#pragma once

#include <string>

#include "tools/kernel/census.h"
#include "tools/support/terminal.h"

namespace cowherd {

[[nodiscard]] std::string census_text(const kernel::Census& census, Terminal terminal);
[[nodiscard]] std::string census_json(const kernel::Census& census);
[[nodiscard]] std::string census_prometheus(const kernel::Census& census);

/// What replaces those gauges once the family, named after its top process, has ended.
[[nodiscard]] std::string ended_prometheus(const std::string& family);

}  // namespace cowherd
