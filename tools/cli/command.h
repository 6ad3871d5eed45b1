// How a command declares its options. Only main.cc knows the library that parses them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cowherd::cli {

struct Option {
  /// `-o,--output`, or `FILE` for a positional argument, which is then required.
  std::string names;
  /// What help calls its value; empty for a flag.
  std::string value_name;
  std::string help;
  /// Called for each occurrence. It may throw Error, which is reported as a usage error.
  std::function<void(const std::string& value)> set;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;
  /// Where the `-- COMMAND...` that ends its line goes, if it takes one. Never left empty.
  std::vector<std::string>* program = nullptr;
  /// Returns the exit status. It owns, through a shared_ptr, what the options point into.
  std::function<int()> run;
};

Option flag(std::string names, std::string help, bool& target);
Option text_option(std::string names, std::string value_name, std::string help,
                   std::string& target);
Option choice_option(std::string names, std::vector<std::string> choices, std::string help,
                     std::string& target);
Option size_option(std::string names, std::string help, std::optional<uint64_t>& target);
Option count_option(std::string names, std::string help, uint64_t& target);
Option seconds_option(std::string names, std::string help, std::optional<double>& target);

/// The format that was `chosen`, or else the one that the ending of `output` stands for, or `text`.
std::string format_for(
    const std::string& chosen, std::string_view output,
    std::initializer_list<std::pair<std::string_view, std::string_view>> endings);

/// `; did you mean 'report'?`, or nothing when no candidate is near.
std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates);

// One file each.
Command run_command();
Command report_command();
Command diff_command();
Command ps_command();
Command compare_command();
Command doctor_command();

}  // namespace cowherd::cli
