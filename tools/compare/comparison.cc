#include "tools/compare/comparison.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "tools/support/error.h"

namespace cowherd::compare {
namespace {

bool is_variable_name(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::all_of(name.begin(), name.end(), [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '_';
         });
}

void trim(std::string& text) {
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
}

}  // namespace

Axis parse_axis(const std::string& text) {
  const size_t equals = text.find('=');
  Axis axis{text.substr(0, equals), {""}};
  trim(axis.name);
  if (equals == std::string::npos || !is_variable_name(axis.name)) {
    throw Error("'{}' is not NAME=A,B with malloc, gc or an environment variable as NAME", text);
  }
  for (size_t at = equals + 1; at < text.size(); ++at) {
    if (text[at] == ',') {
      axis.values.emplace_back();
    } else {
      at += text.compare(at, 2, "\\,") == 0 ? 1 : 0;
      axis.values.back() += text[at];
    }
  }
  std::for_each(axis.values.begin(), axis.values.end(), trim);
  return axis;
}

Comparison make_grid(std::vector<std::string> command, std::vector<Axis> axes) {
  std::vector<Cell> cells(1);
  std::set<std::string> names;
  for (const Axis& axis : axes) {
    if (!names.insert(axis.name).second) {
      throw Error(ExitStatus::kUsage, "{0} is varied twice; write --vary {0}=A,B", axis.name);
    }
    if (cells.size() * axis.values.size() > kMostCells) {
      throw Error(ExitStatus::kUsage, "the grid has more than {} cells; vary less", kMostCells);
    }
    std::vector<Cell> product;
    for (const Cell& cell : cells) {
      for (const std::string& value : axis.values)
        product.emplace_back(cell).values.push_back(value);
    }
    cells = std::move(product);
  }
  return {std::move(command), std::move(axes), std::move(cells)};
}

std::string describe(const Comparison& comparison, const Cell& cell) {
  std::string text;
  for (size_t i = 0; i < cell.values.size(); ++i) {
    const std::string& value = cell.values[i];
    text += fmt::format("{}{}={}", i == 0 ? "" : " ", comparison.axes[i].name,
                        value.empty() ? "(as is)" : value);
  }
  return text;
}

}  // namespace cowherd::compare
