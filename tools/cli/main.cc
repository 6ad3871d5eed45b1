// Finds the command, parses its options, and turns an Error into a line and an exit status.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "tools/cli/command.h"
#include "tools/support/error.h"
#include "tools/support/file.h"
#include "tools/support/text.h"

namespace cowherd::cli {
namespace {

using Words = std::vector<std::string>;

std::vector<Command> all_commands() {
  return {
      run_command(), report_command(),  diff_command(),
      ps_command(),  compare_command(), doctor_command(),
  };
}

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "Shows where the memory that processes share after fork() is lost.\n\n"
      "Usage: cowherd COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:9}{}\n", command.name, command.summary);
  }
  text += "\nExamples:\n";
  for (const Command& command : commands) text += fmt::format("  {}\n", command.examples.front());
  return text +
         "\nExit status: 0 success, 1 failure, 2 wrong usage, 3 over budget.\n"
         "`run` exits as its program did.\n\n"
         "See also: cowherd COMMAND --help, cowherd --version, man cowherd\n";
}

void declare(CLI::App& parser, const Option& option) {
  const auto set = [&option](const std::string& value) {
    try {
      option.set(value);
    } catch (const Error& error) {
      throw Error(ExitStatus::kUsage, "{}: {}", split(option.names, ',').back(), error.what());
    }
  };
  if (option.value_name.empty()) {
    parser.add_flag_callback(
        option.names, [set] { set(""); }, option.help);
    return;
  }
  const auto set_each = [set](const CLI::results_t& values) {
    for (const std::string& value : values) set(value);
    return true;
  };
  CLI::Option* added = parser.add_option(option.names, set_each, option.help);
  if (option.names.starts_with('-')) {
    added->type_name(option.value_name)->take_all();
  } else {
    added->required();
  }
}

[[noreturn]] void reject(const Command& command, const std::string& word) {
  Words names{"--help"};
  for (const Option& option : command.options) names.emplace_back(split(option.names, ',').back());
  const bool is_option = word.starts_with('-');
  const std::string hint = is_option ? suggestion(word.substr(0, word.find('=')), names) : "";
  throw Error(ExitStatus::kUsage, "{} '{}'{}", is_option ? "unknown option" : "unexpected argument",
              word, hint.empty() ? fmt::format("; see cowherd {} --help", command.name) : hint);
}

int execute(const Command& command, const Words& words) {
  CLI::App parser(command.summary + ".\n", "cowherd " + command.name);
  parser.allow_extras()->prefix_command(command.program != nullptr);
  parser.footer(fmt::format("Examples:\n  {}", fmt::join(command.examples, "\n  ")));
  parser.get_formatter()->column_width(26);
  parser.get_formatter()->label("REQUIRED", "");
  if (command.program) parser.get_formatter()->label("OPTIONS", "OPTIONS] -- COMMAND [ARGUMENT...");
  for (const Option& option : command.options) declare(parser, option);

  // The program's words never reach the parser, which would split and unquote some.
  const auto mark = command.program ? std::find(words.begin(), words.end(), "--") : words.end();
  try {
    parser.parse(Words(std::make_reverse_iterator(mark), words.rend()));
  } catch (const CLI::CallForHelp&) {
    write_output("", parser.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error(ExitStatus::kUsage, "{}; see cowherd {} --help", error.what(), command.name);
  }
  Words rest = parser.remaining();
  std::erase(rest, "--");
  if (!rest.empty() && (!command.program || rest[0].starts_with('-'))) reject(command, rest[0]);
  if (command.program) {
    rest.insert(rest.end(), rest.empty() && mark != words.end() ? mark + 1 : mark, words.end());
    if (rest.empty()) {
      throw Error(ExitStatus::kUsage, "name a program to run, as in: {}", command.examples.front());
    }
    *command.program = std::move(rest);
  }
  return command.run();
}

int dispatch(Words words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) {
    fmt::print(stderr, "{}", overview(commands));
    return static_cast<int>(ExitStatus::kUsage);
  }
  if (words[0] == "help" && words.size() > 1) words = {words[1], "--help"};
  const std::string& name = words[0];
  if (name == "--help" || name == "-h" || name == "help") {
    write_output("", overview(commands));
    return 0;
  }
  if (name == "--version" || name == "-V") {
    write_output("", "cowherd " COWHERD_VERSION "\n");
    return 0;
  }
  Words names{"--help", "--version"};
  for (const Command& command : commands) {
    if (command.name == name) return execute(command, {words.begin() + 1, words.end()});
    names.push_back(command.name);
  }
  const std::string hint = suggestion(name, names);
  throw Error(ExitStatus::kUsage, "unknown command '{}'{}", name,
              hint.empty() ? "; see cowherd --help" : hint);
}

int fail(const std::exception& error, ExitStatus status) {
  std::fprintf(stderr, "cowherd: %s\n", printable(error.what()).c_str());
  return static_cast<int>(status);
}

}  // namespace
}  // namespace cowherd::cli

int main(int count, char** arguments) {
  try {
    return cowherd::cli::dispatch({arguments + 1, arguments + count});
  } catch (const cowherd::Error& error) {
    return cowherd::cli::fail(error, error.status());
  } catch (const std::exception& error) {
    return cowherd::cli::fail(error, cowherd::ExitStatus::kFailure);
  }
}
