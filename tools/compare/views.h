// What `cowherd compare` prints.
#pragma once

#include <string>

#include "tools/compare/comparison.h"
#include "tools/support/terminal.h"

namespace cowherd::compare {

[[nodiscard]] std::string as_text(const Comparison& comparison, Terminal terminal);
[[nodiscard]] std::string as_json(const Comparison& comparison);
[[nodiscard]] std::string as_csv(const Comparison& comparison);
[[nodiscard]] std::string as_html(const Comparison& comparison);

}  // namespace cowherd::compare
