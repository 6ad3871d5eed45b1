// `cowherd report`: any view of a capture, and budgets for CI.

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "tools/capture/capture_file.h"
#include "tools/cli/metric_option.h"
#include "tools/render/findings.h"
#include "tools/render/html_page.h"
#include "tools/render/profile.h"
#include "tools/render/text_report.h"
#include "tools/support/error.h"
#include "tools/support/file.h"

namespace cowherd::cli {
namespace {

struct Settings {
  std::string capture;
  std::string output;
  std::string format;
  std::string metric;
  uint64_t top = 0;
  uint64_t pid = 0;
  std::optional<uint64_t> memory;
  std::optional<uint64_t> max_copied;
  std::optional<uint64_t> max_pss;
};

void check_output(const Settings& settings) {
  struct stat input {};
  struct stat output {};
  if (stat(settings.capture.c_str(), &input) == 0 && stat(settings.output.c_str(), &output) == 0 &&
      input.st_dev == output.st_dev && input.st_ino == output.st_ino) {
    throw Error(ExitStatus::kUsage, "-o {} would overwrite the capture", settings.output);
  }
  if (settings.format == "pprof" && settings.output.empty() && isatty(STDOUT_FILENO) != 0) {
    throw Error(ExitStatus::kUsage, "a pprof profile is binary; name a file for it with -o");
  }
}

void keep_sites_of(Capture& capture, uint64_t pid) {
  const auto matches = [&](const Process& process) { return std::cmp_equal(process.pid, pid); };
  if (std::none_of(capture.processes.begin(), capture.processes.end(), matches)) {
    throw Error("the capture has no process {}; --metric copied lists them all", pid);
  }
  std::erase_if(capture.sites, [&](const Site& site) {
    return !site.process || !matches(capture.processes[*site.process]);
  });
  capture.notes.push_back(fmt::format("only sites that process {} allocated are shown", pid));
}

/// Copied pages belong to the sites of whoever forked, so a worker alone has only its heap to show.
Metric default_metric(const Capture& capture, const Settings& settings) {
  const bool has_copies =
      std::any_of(capture.sites.begin(), capture.sites.end(),
                  [](const Site& site) { return site.copied_bytes.value != 0; });
  return settings.pid != 0 && !has_copies ? Metric::kPeak : main_metric(capture);
}

std::string render(const Capture& capture, const Settings& settings) {
  const Metric metric = chosen_metric(settings.metric).value_or(default_metric(capture, settings));
  if (settings.format == "html") return html_report(capture, metric, settings.capture);
  if (settings.format == "folded") return folded_stacks(capture, metric);
  if (settings.format == "pprof") return pprof_profile(capture, metric);
  const Terminal terminal = settings.output.empty() ? Terminal::of(STDOUT_FILENO) : Terminal{};
  if (settings.metric.empty() && settings.top == 0 && settings.pid == 0) {
    return text_report(capture, terminal, settings.capture);
  }
  return metric_report(capture, metric, settings.top == 0 ? 10 : settings.top, terminal);
}

void check_budgets(const Capture& capture, const Settings& settings) {
  std::vector<std::string> overruns;
  const auto check = [&](std::string_view what, uint64_t bytes, std::string_view option,
                         std::optional<uint64_t> limit) {
    if (!limit || bytes <= *limit) return;
    overruns.push_back(fmt::format("{} is {}, {} over {} {}", what, format_bytes(bytes),
                                   format_bytes(bytes - *limit), option, format_bytes(*limit)));
  };
  check("copied memory", capture.copied_bytes, "--max-copied", settings.max_copied);
  check("peak memory", capture.peak_pss_bytes, "--max-pss", settings.max_pss);
  if (!overruns.empty()) {
    throw Error(ExitStatus::kOverBudget, "over budget: {}", fmt::join(overruns, "; "));
  }
  if (settings.max_copied && misses_copies(capture)) {
    throw Error("cannot check --max-copied: this program's copies were not counted; use --max-pss");
  }
}

int report(Settings& settings) {
  settings.format = format_for(
      settings.format, settings.output,
      {{".html", "html"}, {".folded", "folded"}, {".pprof", "pprof"}, {".pb.gz", "pprof"}});
  check_output(settings);
  Capture capture = read_capture(settings.capture);
  capture.memory_limit_bytes = settings.memory.value_or(capture.memory_limit_bytes);
  if (settings.pid != 0) keep_sites_of(capture, settings.pid);
  write_output(settings.output, render(capture, settings));
  check_budgets(capture, settings);
  return 0;
}

}  // namespace

Command report_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "report",
      .summary = "Show a capture as text, a page, folded stacks or a pprof profile",
      .examples = {"cowherd report app.json --format html -o app.html",
                   "cowherd report app.json --metric leaked --top 20",
                   "cowherd report app.json --format folded | flamegraph.pl > app.svg",
                   "cowherd report app.json --max-copied 200M --max-pss 2G"},
      .options =
          {
              text_option("FILE", "FILE", "A capture from `cowherd run -o`", settings->capture),
              choice_option("-f,--format", {"text", "html", "folded", "pprof"}, "Show as",
                            settings->format),
              metric_option(settings->metric),
              text_option("-o,--output", "FILE", "Write here instead of standard output",
                          settings->output),
              count_option("--top", "List this many sites, with their stacks", settings->top),
              count_option("--pid", "Keep only the sites of this process", settings->pid),
              size_option("--memory", "Count the workers that fit in this much", settings->memory),
              size_option("--max-copied", "Exit with 3 if more was copied", settings->max_copied),
              size_option("--max-pss", "Exit with 3 if the family took more", settings->max_pss),
          },
      .run = [settings] { return report(*settings); },
  };
}

}  // namespace cowherd::cli
