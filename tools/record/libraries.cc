#include "tools/record/libraries.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "allocator/os/descriptor.h"
#include "tools/record/record.h"
#include "tools/support/error.h"
#include "tools/support/text.h"

namespace cowherd {
namespace {

struct KnownMalloc {
  std::string_view name;
  const char* library;
  const char* debian_package;
};

constexpr KnownMalloc kKnownMallocs[] = {
    {"jemalloc", "libjemalloc.so.2", "libjemalloc2"},
    {"mimalloc", "libmimalloc.so.2", "libmimalloc2.0"},
    {"tcmalloc", "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4"},
};

/// Empty if there is no such file.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : "";
}

}  // namespace

std::string recording::malloc_name(const std::string& path) {
  const std::string_view file = base_name(path);
  if (file.starts_with("libc.so") || file.starts_with("libc-2.")) return "glibc";
  for (const char* name : {"jemalloc", "mimalloc", "tcmalloc", "cowherd"}) {
    if (file.starts_with(std::string("lib") + name)) return name;
  }
  return path;
}

std::string own_library(const std::string& name) {
  const std::string program = real_path("/proc/self/exe");
  const std::string expected =
      fmt::format("{}/{}/{}", program.substr(0, program.rfind('/')), COWHERD_LIBRARIES, name);
  std::string path = real_path(expected);
  if (path.empty()) {
    throw Error(ExitStatus::kCannotProfile, "{} is missing; build or install cowherd again",
                expected);
  }
  if (path.find(':') != std::string::npos) {
    throw Error(ExitStatus::kCannotProfile, "cannot preload {}: its path has a colon in it", path);
  }
  return path;
}

std::vector<std::string> find_malloc(const std::string& choice) {
  if (choice == "system") return {};
  const KnownMalloc* known = std::ranges::find(kKnownMallocs, choice, &KnownMalloc::name);
  const bool is_known = known != std::end(kKnownMallocs);
  const std::string library = choice == "cowherd" ? own_library("libcowherd-malloc.so")
                              : is_known          ? known->library
                                                  : real_path(choice);
  if (library.empty()) {
    throw Error(ExitStatus::kUsage,
                "no malloc is called '{}'; give system, cowherd, jemalloc, mimalloc, tcmalloc or a "
                "library's path",
                choice);
  }
  // The loader goes on without a library that it cannot load, and a library may hide its malloc.
  const os::Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Recording trial = record({.command = {"/bin/true"},
                                  .preloads = {library},
                                  .totals_only = true,
                                  .output = nowhere.get(),
                                  .timeout_seconds = 30});
  if (trial.wait_status == 0 && trial.capture.malloc == recording::malloc_name(library)) {
    return {library};
  }
  if (is_known) {
    throw Error(ExitStatus::kCannotProfile,
                "cannot load {}; install it (on Debian, {}) or give its path", library,
                known->debian_package);
  }
  throw Error(ExitStatus::kCannotProfile, "{} does not serve malloc: with it preloaded, {}",
              library,
              trial.wait_status != 0 ? "even /bin/true fails"
                                     : "the calls still go to " + trial.capture.malloc);
}

}  // namespace cowherd
