#include "tools/cli/command.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "allocator/os/size_text.h"
#include "tools/support/error.h"

namespace cowherd::cli {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Option flag(std::string names, std::string help, bool& target) {
  return {std::move(names), "", std::move(help), [&target](const std::string&) { target = true; }};
}

Option text_option(std::string names, std::string value_name, std::string help,
                   std::string& target) {
  return {std::move(names), std::move(value_name), std::move(help),
          [&target](const std::string& value) { target = value; }};
}

Option choice_option(std::string names, std::vector<std::string> choices, std::string help,
                     std::string& target) {
  help += fmt::format(": {}", fmt::join(choices, ", "));
  return {std::move(names), "NAME", std::move(help),
          [&target, choices = std::move(choices)](const std::string& value) {
            if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
              throw Error("'{}' is none of {}{}", value, fmt::join(choices, ", "),
                          suggestion(value, choices));
            }
            target = value;
          }};
}

Option size_option(std::string names, std::string help, std::optional<uint64_t>& target) {
  return {std::move(names), "SIZE", std::move(help), [&target](const std::string& value) {
            target = parse_size(value);
            if (!target) throw Error("'{}' is not a size such as 65536, 200M or 1.5GiB", value);
          }};
}

Option count_option(std::string names, std::string help, uint64_t& target) {
  return {std::move(names), "N", std::move(help), [&target](const std::string& value) {
            const double number = parse_number(value).value_or(0);
            if (number < 1 || number > 1e9 || number != std::floor(number)) {
              throw Error("'{}' is not a whole number from 1 to 1000000000", value);
            }
            target = static_cast<uint64_t>(number);
          }};
}

Option seconds_option(std::string names, std::string help, std::optional<double>& target) {
  return {std::move(names), "SECONDS", std::move(help), [&target](const std::string& value) {
            target = parse_number(value.substr(0, value.size() - (value.ends_with('s') ? 1 : 0)));
            if (!target || *target <= 0 || *target > 1e9) {
              throw Error("'{}' is not a number of seconds such as 30 or 0.5", value);
            }
          }};
}

std::string format_for(
    const std::string& chosen, std::string_view output,
    std::initializer_list<std::pair<std::string_view, std::string_view>> endings) {
  if (!chosen.empty()) return chosen;
  for (const auto& [ending, format] : endings) {
    if (output.ends_with(ending)) return std::string(format);
  }
  return "text";
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates) {
  std::string best;
  size_t least = std::min<size_t>(typed.size(), 3);
  for (const std::string& candidate : candidates) {
    const bool abbreviated = typed.size() > 2 && candidate.starts_with(typed);
    if (const size_t distance = abbreviated ? 0 : edit_distance(typed, candidate);
        distance < least) {
      least = distance;
      best = candidate;
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

}  // namespace cowherd::cli
