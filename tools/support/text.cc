#include "tools/support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <clocale>
#include <cwchar>

namespace cowherd {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

/// Line separators and direction overrides rearrange a line as surely as escape codes do.
bool is_layout_control(char32_t character) {
  return (character >= 0x80 && character < 0xA0) || (character >= 0x2028 && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

size_t width_of(char32_t character) {
  if (character < 0x300) return 1;
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(unicode);
  const int width = wcwidth(static_cast<wchar_t>(character));
  uselocale(previous);
  return width < 0 ? 1 : width;
}

/// Three significant digits at most, so that a column stays narrow.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

char32_t take_character(std::string_view& text) {
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  char32_t character = first & (0x7F >> length);
  bool valid = length >= 2 && length <= 4 && length <= text.size();
  for (size_t i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xC0) == 0x80;
    character = character << 6 | (text[i] & 0x3F);
  }
  valid = valid && character >= kSmallest[length] && character <= 0x10FFFF &&
          (character < 0xD800 || character > 0xDFFF);
  text.remove_prefix(valid ? length : 1);
  return valid || length == 0 ? character : kReplacement;
}

std::string printable(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char byte) { return byte >= ' ' && byte <= '~'; })) {
    return std::string(text);
  }
  std::string result;
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t character = take_character(text);
    if (character == '\n' || character == '\t') {
      result += character == '\n' ? "\\n" : "\\t";
    } else if (text.data() == start + 1 && (character < ' ' || character > '~')) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(*start));
    } else if (is_layout_control(character)) {
      result += fmt::format("\\u{:04x}", static_cast<uint32_t>(character));
    } else {
      result.append(start, text.data());
    }
  }
  return result;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += width_of(take_character(text));
  return width;
}

std::string shorten(std::string_view text, size_t columns) {
  const size_t width = display_width(text);
  if (width <= columns) return std::string(text);
  if (columns == 0) return "";
  const size_t tail_columns = (columns - 1) / 2;
  const size_t head_columns = columns - 1 - tail_columns;
  size_t head_size = 0;
  std::string_view tail = text;
  for (size_t taken = 0; width - taken > tail_columns;) {
    taken += width_of(take_character(tail));
    if (taken <= head_columns) head_size = text.size() - tail.size();
  }
  return fmt::format("{}…{}", text.substr(0, head_size), tail);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.push_back(text.substr(0, end));
  }
  return pieces;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("_-+=%@:,./").find(byte) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  // Only $'…' can spell a control character without holding it.
  const bool has_controls = printable(word) != word;
  std::string quoted;
  for (const char byte : word) {
    if (byte == '\'') {
      quoted += has_controls ? "\\'" : "'\\''";
    } else {
      quoted.append(byte == '\\' && has_controls ? 2 : 1, byte);
    }
  }
  return fmt::format("{}'{}'", has_controls ? "$" : "", printable(quoted));
}

std::string shell_line(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

std::string format_bytes(uint64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string format_count(uint64_t count) {
  if (count < 1000) return fmt::to_string(count);
  if (count < 1000000) return fmt::format("{},{:03}", count / 1000, count % 1000);
  return scaled(static_cast<double>(count), 1000, {"", "k", "M", "G", "T"});
}

std::string format_duration(double seconds) {
  if (seconds < 0.01) return fmt::format("{:.2f} ms", seconds * 1000);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1000);
  if (seconds < 600) return fmt::format("{:.3g} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string format_share(uint64_t part, uint64_t whole) {
  if (part == 0 || whole == 0) return "0%";
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return percent <= 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string plural(uint64_t count, std::string_view noun) {
  const std::string_view ending = count == 1 ? "" : noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, ending);
}

}  // namespace cowherd
