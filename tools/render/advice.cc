#include "tools/render/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "tools/render/findings.h"
#include "tools/render/rows.h"

namespace cowherd {
namespace {

/// Below this many copied bytes for each changed byte, moving objects apart gains little.
constexpr uint64_t kLeastAmplification = 4;

/// Copies that came from reusing or managing free space, by who manages it.
struct Holes {
  uint64_t of_malloc;
  uint64_t of_runtime;
};

Holes holes_of(const Capture& capture) {
  const auto holes = [](const Causes& causes) {
    return causes[Cause::kHoleReuse] + causes[Cause::kAllocator];
  };
  uint64_t of_runtime = 0;
  for (const Site& site : capture.sites) {
    if (site.kind == SiteKind::kObject || site.kind == SiteKind::kMapping) {
      of_runtime += holes(site.causes);
    }
  }
  of_runtime = std::min(of_runtime, holes(capture.causes));
  return {holes(capture.causes) - of_runtime, of_runtime};
}

std::string choice_of(const Capture& capture, std::string_view option) {
  for (size_t i = 1; i < capture.options.size(); ++i) {
    if (capture.options[i - 1] == option) return capture.options[i];
  }
  return "system";
}

Advice change_malloc(const Capture& capture, Holes holes) {
  if (capture.malloc == "cowherd" || capture.malloc == "built in") return {};
  const std::string rivals = capture.malloc == "jemalloc" ? ",cowherd" : ",jemalloc,cowherd";
  const std::string gc = choice_of(capture, "--gc");
  return {holes.of_malloc, "Use a malloc that leaves the holes in shared pages alone.",
          fmt::format("cowherd compare --vary malloc={}{} -- {}",
                      shell_word(choice_of(capture, "--malloc") + rivals),
                      gc == "system" ? "" : " --vary gc=" + shell_word(gc),
                      shell_line(capture.command))};
}

Advice prepare_runtime(const Capture& capture, Holes holes) {
  const uint64_t touched = capture.causes[Cause::kTouched];
  if (capture.runtime.starts_with("python")) {
    return {touched,
            "Call gc.freeze() just before forking. It stops the collector's writes, but not "
            "reference counts: for those, keep big data in bytes or arrays."};
  }
  std::pair<int, int> version;
  if (std::sscanf(capture.runtime.c_str(), "ruby %d.%d", &version.first, &version.second) != 2) {
    return {};
  }
  if (version < std::pair(3, 3)) {
    return {touched + holes.of_runtime,
            "Call GC.start four times and GC.compact just before forking (from Ruby 3.3, "
            "Process.warmup)."};
  }
  // It also calls malloc_trim, which gives glibc's larger holes back.
  return {touched + holes.of_runtime + (capture.malloc == "glibc" ? holes.of_malloc : 0),
          "Call Process.warmup just before forking, if you do not yet."};
}

Advice separate_written_objects(const Capture& capture) {
  Advice best;
  for (const Row& row : rows_by(capture, Metric::kCopied)) {
    const uint64_t copied = row.compared_bytes;
    if (row.changed_bytes == 0 || row.changed_bytes > copied / kLeastAmplification) continue;
    const Causes& causes = row.causes.known() != 0 ? row.causes : capture.causes;
    const uint64_t saving = std::min(copied - row.changed_bytes, causes[Cause::kWritten]);
    if (saving <= best.saving_bytes) continue;
    best = {saving,
            fmt::format("Move what gets written apart from the rest of {}: {} copied for {} "
                        "changed.",
                        row.title, format_bytes(copied), format_bytes(row.changed_bytes))};
  }
  return best;
}

std::string check_by_running_again(const Capture& capture, const std::string& capture_path) {
  const std::string command = shell_line(capture.options) +
                              (capture.options.empty() ? "-- " : " -- ") +
                              shell_line(capture.command);
  if (capture_path.empty() || capture_path == "-") return "cowherd run " + command;
  return fmt::format("cowherd run -o {0} {1}; cowherd diff {2} {0}",
                     base_name(capture_path) == "after.json" ? "later.json" : "after.json", command,
                     shell_word(capture_path));
}

}  // namespace

std::vector<Advice> advise(const Capture& capture, const std::string& capture_path) {
  if (!loses_sharing(capture)) return {};
  const Holes holes = holes_of(capture);
  std::vector<Advice> advice{change_malloc(capture, holes), prepare_runtime(capture, holes),
                             separate_written_objects(capture)};
  std::erase_if(advice,
                [&](const Advice& one) { return one.saving_bytes < capture.copied_bytes / 10; });
  std::stable_sort(advice.begin(), advice.end(), [](const Advice& a, const Advice& b) {
    return a.saving_bytes > b.saving_bytes;
  });
  for (Advice& one : advice) {
    if (one.check.empty()) one.check = check_by_running_again(capture, capture_path);
  }
  return advice;
}

}  // namespace cowherd
