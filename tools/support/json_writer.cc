#include "tools/support/json_writer.h"

#include <fmt/format.h>

#include <cmath>

#include "tools/support/text.h"

namespace cowherd {

JsonWriter& JsonWriter::key(std::string_view name) {
  separate(depth_ == 1);
  value(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  literal("\"");
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t character = take_character(text);
    if (character == '"' || character == '\\') {
      text_ += {'\\', *start};
    } else if (character < ' ' || character == '<' || (character > '~' && character < 0xA0) ||
               character == 0xFFFD) {
      text_ += fmt::format("\\u{:04x}", static_cast<uint32_t>(character));
    } else {
      text_.append(start, text.data() - start);
    }
  }
  text_ += '"';
}

void JsonWriter::value(double number) {
  literal(std::isfinite(number) ? fmt::to_string(number) : "null");
}

void JsonWriter::whole_number(uint64_t number) {
  const fmt::format_int digits(number);
  literal({digits.data(), digits.size()});
}

void JsonWriter::open(char bracket) {
  separate(bracket == '{' && depth_ == 2 && !text_.ends_with(':'));
  text_ += bracket;
  ++depth_;
}

void JsonWriter::close(char bracket) {
  if (--depth_ == 0) text_ += '\n';
  text_ += bracket;
  needs_comma_ = true;
}

void JsonWriter::separate(bool on_new_line) {
  if (needs_comma_) text_ += ',';
  if (on_new_line) text_ += '\n';
  needs_comma_ = false;
}

void JsonWriter::literal(std::string_view text) {
  separate(false);
  text_ += text;
  needs_comma_ = true;
}

}  // namespace cowherd
