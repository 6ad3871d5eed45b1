// Numbers as people type them in settings and options. The locale has no say.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace cowherd {

/// Digits with an optional decimal point, such as `1.8`. Blanks around them are ignored.
[[nodiscard]] std::optional<double> parse_number(std::string_view text);

/// Bytes from `65536`, `64k`, `64K`, `64KiB`, `64 kB` or `1.5G`. Units are powers of 1024.
[[nodiscard]] std::optional<size_t> parse_size(std::string_view text);

}  // namespace cowherd
