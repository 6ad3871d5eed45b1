#include "allocator/os/size_text.h"

namespace cowherd {
namespace {

void skip_blanks(std::string_view& text) {
  while (!text.empty() && (text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r'))) {
    text.remove_prefix(1);
  }
}

bool take_letter(std::string_view& text, char lower_case) {
  if (text.empty() || (text[0] | ' ') != lower_case) return false;
  text.remove_prefix(1);
  return true;
}

// strtod follows the host's locale, and from_chars for doubles lives in libstdc++.
std::optional<double> take_number(std::string_view& text) {
  skip_blanks(text);
  double digits = 0;
  double divisor = 1;
  bool any_digit = false;
  bool after_point = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '.' && !after_point) {
      after_point = true;
    } else if (text[0] >= '0' && text[0] <= '9') {
      digits = digits * 10 + (text[0] - '0');
      divisor *= after_point ? 10 : 1;
      any_digit = true;
    } else {
      break;
    }
  }
  skip_blanks(text);
  return any_digit ? std::optional(digits / divisor) : std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const std::optional<double> number = take_number(text);
  return text.empty() ? number : std::nullopt;
}

std::optional<size_t> parse_size(std::string_view text) {
  const std::optional<double> number = take_number(text);
  if (!number) return std::nullopt;
  double unit = 1;
  for (double scale = 1; const char letter : {'k', 'm', 'g', 't'}) {
    scale *= 1024;
    if (take_letter(text, letter)) {
      take_letter(text, 'i');
      unit = scale;
      break;
    }
  }
  take_letter(text, 'b');
  skip_blanks(text);
  const double bytes = *number * unit;
  if (!text.empty() || !(bytes < 0x1p63)) return std::nullopt;
  const auto whole = static_cast<size_t>(bytes);
  if (unit == 1 && static_cast<double>(whole) != bytes) return std::nullopt;
  return whole;
}

}  // namespace cowherd
