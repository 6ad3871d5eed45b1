// Text for people: other people's strings made safe to show, and figures rounded for reading.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cowherd {

/// Removes the first character of a non-empty `text`. A byte that is not UTF-8 gives U+FFFD.
char32_t take_character(std::string_view& text);

/// Valid UTF-8 on one line: controls are spelled as `\n` or `\x1b`, and bad bytes as `\xff`.
[[nodiscard]] std::string printable(std::string_view text);

/// The terminal columns that printable text takes.
[[nodiscard]] size_t display_width(std::string_view text);

/// Printable text cut to `columns`, with an ellipsis in place of its middle.
[[nodiscard]] std::string shorten(std::string_view text, size_t columns);

/// The pieces between separators, empty ones included.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

[[nodiscard]] std::string_view base_name(std::string_view path);

/// Words quoted so that a shell reads them back unchanged.
[[nodiscard]] std::string shell_word(std::string_view word);
[[nodiscard]] std::string shell_line(std::span<const std::string> words);

[[nodiscard]] std::string format_bytes(uint64_t bytes);     ///< `512 B`, `1.5 MiB`, `153 MiB`
[[nodiscard]] std::string format_count(uint64_t count);     ///< `1,204`, `3.2 M`
[[nodiscard]] std::string format_duration(double seconds);  ///< `12 ms`, `4.2 s`, `3.1 h`
[[nodiscard]] std::string format_share(uint64_t part, uint64_t whole);  ///< `38%`, `<1%`

/// `1 worker`, `4 workers`, `2 processes`.
[[nodiscard]] std::string plural(uint64_t count, std::string_view noun);

}  // namespace cowherd
