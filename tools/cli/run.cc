#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "allocator/os/size_text.h"
#include "tools/capture/capture_file.h"
#include "tools/cli/command.h"
#include "tools/record/record.h"
#include "tools/render/text_report.h"
#include "tools/support/error.h"
#include "tools/support/file.h"
#include "tools/support/text.h"

namespace cowherd::cli {
namespace {

struct Settings {
  RecordOptions options;
  std::string output;
  std::string malloc = "system";
  std::string gc = "system";
};

uint64_t parse_interval(const std::string& text) {
  if (text == "all") return 0;
  const std::optional<size_t> bytes = parse_size(text);
  if (!bytes || *bytes == 0 || *bytes > (uint64_t{1} << 40)) {
    throw Error("'{}' is neither `all` nor a size such as 16k", text);
  }
  // Every byte is every block.
  return *bytes == 1 ? 0 : *bytes;
}

std::vector<std::string> typed_options(const Settings& settings) {
  std::vector<std::string> words;
  if (settings.malloc != "system") words = {"--malloc", settings.malloc};
  if (settings.gc != "system") words.insert(words.end(), {"--gc", settings.gc});
  if (const uint64_t bytes = settings.options.sample_bytes; bytes != kDefaultSampleBytes) {
    words.insert(words.end(), {"--sample", bytes == 0 ? "all" : std::to_string(bytes)});
  }
  if (settings.options.no_adapters) words.emplace_back("--no-adapters");
  return words;
}

void tell(const std::string& line) {
  std::fprintf(stderr, "cowherd: %s\n", printable(line).c_str());
}

/// A full disk must cost neither the report nor the program's exit status.
bool try_to_save(const Capture& capture, const std::string& path) {
  try {
    write_capture(capture, path);
    return true;
  } catch (const Error& error) {
    if (!capture.running) tell(error.what());
    return false;
  }
}

/// Ends as the program did, so that a shell or a supervisor sees no difference.
int pass_on(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(WTERMSIG(wait_status), SIG_DFL);
  std::raise(WTERMSIG(wait_status));
  return 128 + WTERMSIG(wait_status);
}

int run(Settings& settings) {
  RecordOptions& options = settings.options;
  const std::string& output = settings.output;
  if (output == "-")
    throw Error(ExitStatus::kUsage, "--output: stdout is the program's; name a file");
  if (!output.empty()) check_writable(output);
  // A pipe or a device can take only one capture.
  if (struct stat file;
      !output.empty() && (stat(output.c_str(), &file) != 0 || S_ISREG(file.st_mode))) {
    options.checkpoint = [&](const Capture& capture) { try_to_save(capture, output); };
  }
  options.preloads = find_malloc(settings.malloc);
  for (const std::string& library : find_gc(settings.gc, options.command.at(0))) {
    options.preloads.push_back(library);
  }
  options.typed_options = typed_options(settings);
  options.progress = tell;

  const Recording recording = record(options);
  std::signal(SIGPIPE, SIG_IGN);
  const bool saved = output.empty() || try_to_save(recording.capture, output);
  std::fputs(
      text_report(recording.capture, Terminal::of(STDERR_FILENO), saved ? output : "").c_str(),
      stderr);
  const int status = pass_on(recording.wait_status);
  return status == 0 && !saved ? static_cast<int>(ExitStatus::kCannotProfile) : status;
}

}  // namespace

Command run_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "run",
      .summary = "Run a program, and report what its processes stopped sharing",
      .examples = {"cowherd run -o app.json -- ruby app.rb",
                   "cowherd run --malloc jemalloc -- gunicorn --preload app:application",
                   "cowherd run --gc cowherd -- guile app.scm",
                   "cowherd run --sample all -- ./unit-tests"},
      .options = {text_option("-o,--output", "FILE",
                              "Save a capture, and keep it current while the program runs",
                              settings->output),
                  text_option("--malloc", "NAME",
                              "system (its own), cowherd, jemalloc, mimalloc, tcmalloc or a path",
                              settings->malloc),
                  choice_option("--gc", {"system", "cowherd"},
                                "The collector of a program that links libgc", settings->gc),
                  {"--sample", "BYTES|all", "The mean distance between samples (16k); all is exact",
                   [settings](const std::string& text) {
                     settings->options.sample_bytes = parse_interval(text);
                   }},
                  flag("--no-adapters", "Do not look inside Ruby, Python or cowherd's collector",
                       settings->options.no_adapters)},
      .program = &settings->options.command,
      .run = [settings] { return run(*settings); },
  };
}

}  // namespace cowherd::cli
