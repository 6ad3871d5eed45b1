#include "tools/support/page.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tools/support/text.h"

namespace cowherd {
namespace {

constexpr size_t kGutter = 2;
constexpr size_t kComfortableName = 32;
constexpr size_t kShortestName = 10;

/// The width of each column; 0 for one that is left out.
std::vector<size_t> fit_columns(const Table& table, size_t available) {
  std::vector<size_t> widths(table.columns.size());
  for (const auto& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) continue;
      widths[i] = std::max({widths[i], display_width(printable(row[i])),
                            display_width(printable(table.columns[i].heading))});
    }
  }
  const auto excess = [&] {
    size_t total = 0;
    for (const size_t width : widths) total += width == 0 ? 0 : width + kGutter;
    return total - std::min(total, available + kGutter);
  };
  const auto shorten_names = [&](size_t least) {
    for (size_t i = widths.size(); i-- > 0;) {
      if (table.columns[i].kind != Column::Kind::kName || widths[i] <= least) continue;
      widths[i] -= std::min(excess(), widths[i] - least);
    }
  };
  const std::vector<size_t> natural = widths;
  shorten_names(kComfortableName);
  for (size_t i = widths.size(); i-- > 0 && excess() > 0;) {
    if (table.columns[i].optional) widths[i] = 0;
  }
  // Names take back what the columns that were left out have freed.
  for (size_t i = 0; i < widths.size(); ++i) widths[i] = widths[i] == 0 ? 0 : natural[i];
  shorten_names(kComfortableName);
  shorten_names(kShortestName);
  return widths;
}

}  // namespace

void Page::verbatim(std::string_view text, Style style) {
  if (std::exchange(gap_due_, false)) text_ += '\n';
  const bool styled = terminal_.colour && style != Style::kPlain;
  if (styled) text_ += style == Style::kBold ? "\x1b[1m" : "\x1b[2m";
  text_ += printable(text.substr(0, text.find_last_not_of(' ') + 1));
  text_ += styled ? "\x1b[0m\n" : "\n";
}

void Page::line(std::string_view text, Style style) {
  verbatim(shorten(printable(text), terminal_.width), style);
}

void Page::paragraph(std::string_view text, Style style, size_t hanging) {
  const std::string safe = printable(text);
  std::string current;
  for (const std::string_view word : split(safe, ' ')) {
    if (current.size() > hanging &&
        display_width(current) + display_width(word) > terminal_.width) {
      verbatim(current, style);
      current.assign(hanging, ' ');
    }
    (current += word) += ' ';
  }
  verbatim(current, style);
}

void Page::table(const Table& table) {
  if (table.rows.empty()) return;
  const std::vector<size_t> widths = fit_columns(table, terminal_.width);
  const auto write_row = [&](const std::vector<std::string>& cells, Style style) {
    std::string text;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = shorten(printable(cells[i]), widths[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      text += table.columns[i].kind == Column::Kind::kFigure ? padding + cell : cell + padding;
      text.append(kGutter, ' ');
    }
    verbatim(text, style);
  };
  std::vector<std::string> headings;
  headings.reserve(widths.size());
  for (const Column& column : table.columns) headings.push_back(column.heading);
  write_row(headings, Style::kBold);
  for (const auto& row : table.rows) write_row(row, Style::kPlain);
}

std::string bar(double fraction, size_t columns) {
  constexpr std::string_view kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const double length = fraction > 0 ? std::min(fraction, 1.0) * static_cast<double>(columns) : 0;
  const auto eighths = static_cast<size_t>(std::ceil(length * 8));
  std::string text;
  for (size_t i = 0; i < eighths / 8; ++i) text += "█";
  return text += kEighths[eighths % 8];
}

}  // namespace cowherd
