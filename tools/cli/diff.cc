// `cowherd diff`: two captures side by side.

#include "tools/render/diff.h"

#include <unistd.h>

#include <memory>

#include "tools/capture/capture_file.h"
#include "tools/cli/metric_option.h"
#include "tools/support/file.h"

namespace cowherd::cli {
namespace {

struct Settings {
  std::string before;
  std::string after;
  std::string metric;
  uint64_t top = 10;
};

int diff(const Settings& settings) {
  const Capture before = read_capture(settings.before);
  const Capture after = read_capture(settings.after);
  const Metric metric = chosen_metric(settings.metric)
                            .value_or(main_metric(before.copied_bytes != 0 ? before : after));
  write_output("", diff_report(before, after, metric, settings.top, Terminal::of(STDOUT_FILENO)));
  return 0;
}

}  // namespace

Command diff_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "diff",
      .summary = "Show what changed between two captures",
      .examples = {"cowherd diff before.json after.json",
                   "cowherd diff before.json after.json --metric allocations"},
      .options =
          {
              text_option("BEFORE", "FILE", "The earlier capture", settings->before),
              text_option("AFTER", "FILE", "The later capture", settings->after),
              metric_option(settings->metric),
              count_option("--top", "List this many sites (10)", settings->top),
          },
      .run = [settings] { return diff(*settings); },
  };
}

}  // namespace cowherd::cli
