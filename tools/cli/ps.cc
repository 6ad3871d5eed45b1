// `cowherd ps`: the memory of a server that is already running.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

#include "tools/cli/command.h"
#include "tools/render/census_views.h"
#include "tools/support/error.h"
#include "tools/support/file.h"

namespace cowherd::cli {
namespace {

struct Settings {
  uint64_t pid = 0;
  std::string format;
  std::string output;
  bool watch = false;
  std::optional<double> interval;
};

std::string render(const kernel::Census& census, const Settings& settings) {
  if (settings.format == "json") return census_json(census);
  if (settings.format == "prometheus") return census_prometheus(census);
  if (!settings.output.empty()) return census_text(census, Terminal{});
  std::string text = census_text(census, Terminal::of(STDOUT_FILENO));
  if (!settings.watch) return text;
  constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";
  return isatty(STDOUT_FILENO) != 0 ? text.insert(0, kClearScreen) : text + '\n';
}

bool is_readable(const kernel::Census& census) {
  return std::any_of(census.members.begin(), census.members.end(),
                     [](const kernel::Member& member) { return member.problem.empty(); });
}

int ps(const Settings& settings) {
  const auto pid = static_cast<pid_t>(settings.pid);
  std::optional<kernel::Census> census = kernel::take_census(pid);
  if (!census) throw Error("there is no process {}", pid);
  if (!is_readable(*census)) {
    throw Error("cannot read process {}: {}", pid, census->members.front().problem);
  }
  std::string family;
  const auto birth = [&] { return census->members.front().relative.status.start_ticks; };
  for (const uint64_t first = birth(); census && is_readable(*census) && birth() == first;) {
    if (!write_output(settings.output, render(*census, settings)) || !settings.watch) return 0;
    family = census->members.front().relative.status.name;
    std::this_thread::sleep_for(std::chrono::duration<double>(settings.interval.value_or(2)));
    census = kernel::take_census(pid);
  }
  // A collector would go on serving the last figures as if they were new.
  if (settings.format == "prometheus") write_output(settings.output, ended_prometheus(family));
  fmt::print(stderr, "cowherd: process {} has ended\n", pid);
  return 0;
}

}  // namespace

Command ps_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "ps",
      .summary = "Show the memory of a running process and its descendants",
      .examples = {"cowherd ps \"$(cat tmp/pids/unicorn.pid)\" --watch",
                   "cowherd ps 4120 --format prometheus --interval 30 -o metrics/app.prom"},
      .options =
          {
              count_option("PID", "The process at the top of the family", settings->pid),
              choice_option("-f,--format", {"text", "json", "prometheus"}, "Show as",
                            settings->format),
              text_option("-o,--output", "FILE", "Replace this file, atomically", settings->output),
              flag("-w,--watch", "Refresh until the process ends", settings->watch),
              seconds_option("--interval", "Watch, this often (2)", settings->interval),
          },
      .run =
          [settings] {
            settings->watch |= settings->interval.has_value();
            settings->format = format_for(settings->format, settings->output,
                                          {{".json", "json"}, {".prom", "prometheus"}});
            return ps(*settings);
          },
  };
}

}  // namespace cowherd::cli
