// Lays out paragraphs and tables for a terminal. All text that it is given stays text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/support/terminal.h"

namespace cowherd {

enum class Style { kPlain, kBold, kDim };

struct Column {
  enum class Kind {
    kFigure,  ///< Aligned right.
    kWord,    ///< Aligned left.
    kName,    ///< Aligned left, and shortened when the table is too wide.
  };
  std::string heading;
  Kind kind = Kind::kFigure;
  /// Left out when the terminal is too narrow, from right to left.
  bool optional = false;
};

struct Table {
  std::vector<Column> columns;
  /// A column is left out when all its cells are empty.
  std::vector<std::vector<std::string>> rows;
};

class Page {
 public:
  explicit Page(Terminal terminal) : terminal_(terminal) {}

  /// Wrapped at spaces, with later lines indented by `hanging` columns.
  void paragraph(std::string_view text, Style style = Style::kPlain, size_t hanging = 0);
  /// Shortened to fit.
  void line(std::string_view text, Style style = Style::kPlain);
  /// Neither wrapped nor shortened, so that it can be pasted.
  void verbatim(std::string_view text, Style style = Style::kPlain);
  void table(const Table& table);
  /// One empty line before whatever comes next.
  void gap() { gap_due_ = !text_.empty(); }

  [[nodiscard]] std::string finish() { return std::move(text_); }

 private:
  Terminal terminal_;
  std::string text_;
  bool gap_due_ = false;
};

/// A bar of up to `columns` for a `fraction` from 0 to 1.
[[nodiscard]] std::string bar(double fraction, size_t columns);

}  // namespace cowherd
