// Writes JSON as it goes, with no tree in memory: a capture is rewritten beside a running server.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace cowherd {

/// The result is valid UTF-8 with no `<` in it, so it may also stand inside a script element.
/// The outer object's keys, and objects in lists, each start a line.
class JsonWriter {
 public:
  void object(const std::invocable auto& write_fields) {
    open('{');
    write_fields();
    close('}');
  }
  void array(const std::invocable auto& write_values) {
    open('[');
    write_values();
    close(']');
  }

  JsonWriter& key(std::string_view name);
  void field(std::string_view name, const auto& given) { key(name).value(given); }

  /// A field that lists the items, each as `write` gives it.
  void list(std::string_view name, const auto& items, const auto& write) {
    key(name).array([&] {
      for (const auto& item : items) write(item);
    });
  }
  void objects(std::string_view name, const auto& items, const auto& write_fields) {
    list(name, items, [&](const auto& item) { object([&] { write_fields(item); }); });
  }
  void tuple(const auto&... given) {
    array([&] { (value(given), ...); });
  }

  void value(std::string_view text);
  void value(double number);
  void value(std::same_as<bool> auto truth) { literal(truth ? "true" : "false"); }
  void value(std::integral auto number) requires(sizeof number > 1) {
    if (number < 0) return value(static_cast<double>(number));
    whole_number(number);
  }

  [[nodiscard]] std::string finish() { return std::move(text_ += '\n'); }

 private:
  void open(char bracket);
  void close(char bracket);
  void separate(bool on_new_line);
  void literal(std::string_view text);
  void whole_number(uint64_t number);

  std::string text_;
  int depth_ = 0;
  bool needs_comma_ = false;
};

}  // namespace cowherd
