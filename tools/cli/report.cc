#include <unistd.h>

#include <memory>

#include "tools/capture/capture_file.h"
#include "tools/cli/command.h"
#include "tools/render/text_report.h"
#include "tools/support/file.h"

namespace cowherd::cli {
namespace {

struct Settings {
  std::string capture;
  std::string output;
};

int report(const Settings& settings) {
  const Terminal terminal = settings.output.empty() ? Terminal::of(STDOUT_FILENO) : Terminal{};
  write_output(settings.output, text_report(read_capture(settings.capture), terminal));
  return 0;
}

}  // namespace

Command report_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "report",
      .summary = "Show a capture",
      .examples = {"cowherd report app.json"},
      .options = {text_option("FILE", "FILE", "A capture from `cowherd run -o`", settings->capture),
                  text_option("-o,--output", "FILE", "Write here", settings->output)},
      .run = [settings] { return report(*settings); },
  };
}

}  // namespace cowherd::cli
