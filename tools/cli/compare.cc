// `cowherd compare`: one command under a grid of settings.

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "tools/cli/command.h"
#include "tools/compare/runner.h"
#include "tools/compare/views.h"
#include "tools/support/error.h"
#include "tools/support/file.h"

namespace cowherd::cli {
namespace {

struct Settings {
  std::vector<std::string> command;
  std::vector<compare::Axis> axes;
  compare::RunPlan plan;
  std::string format;
  std::string output;
};

std::string render(const compare::Comparison& comparison, const Settings& settings) {
  if (settings.format == "json") return as_json(comparison);
  if (settings.format == "csv") return as_csv(comparison);
  if (settings.format == "html") return as_html(comparison);
  return as_text(comparison, settings.output.empty() ? Terminal::of(STDOUT_FILENO) : Terminal{});
}

int run_comparison(Settings& settings) {
  settings.format = format_for(settings.format, settings.output,
                               {{".json", "json"}, {".csv", "csv"}, {".html", "html"}});
  if (settings.axes.empty()) {
    throw Error(ExitStatus::kUsage, "say what to compare, as in --vary malloc=system,jemalloc");
  }
  if (!settings.output.empty() && settings.output != "-") check_writable(settings.output);
  compare::Comparison comparison = compare::make_grid(settings.command, settings.axes);
  run_grid(comparison, settings.plan);
  write_output(settings.output, render(comparison, settings));
  if (comparison.interrupted) return static_cast<int>(ExitStatus::kInterrupted);
  const bool measured = std::any_of(comparison.cells.begin(), comparison.cells.end(),
                                    [](const compare::Cell& cell) { return cell.is_measured(); });
  return static_cast<int>(measured ? ExitStatus::kSuccess : ExitStatus::kFailure);
}

}  // namespace

Command compare_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "compare",
      .summary = "Run a program under several settings, and say which to use",
      .examples = {"cowherd compare --vary malloc=system,jemalloc,cowherd -- ruby app.rb",
                   "cowherd compare --vary COWHERD_GC_PAGE_SIZE=16k,64k "
                   "--vary COWHERD_GC_GROWTH_FACTOR=1.3,1.8 -- ./my-runtime"},
      .options =
          {
              {"--vary", "NAME=A,B", "Values for malloc, gc or an environment variable; repeatable",
               [settings](const std::string& text) {
                 settings->axes.push_back(compare::parse_axis(text));
               }},
              count_option("--runs", "Runs of each combination (5)", settings->plan.rounds),
              seconds_option("--timeout", "Give up on a combination whose run takes longer",
                             settings->plan.timeout_seconds),
              choice_option("-f,--format", {"text", "json", "csv", "html"}, "Show as",
                            settings->format),
              text_option("-o,--output", "FILE", "Write here instead of standard output",
                          settings->output),
              text_option("--log", "FILE", "Append the program's own output here",
                          settings->plan.log),
          },
      .program = &settings->command,
      .run = [settings] { return run_comparison(*settings); },
  };
}

}  // namespace cowherd::cli
