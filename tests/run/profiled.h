// Runs programs under the real `cowherd` command, as a user without privileges.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <vector>

#include "allocator/os/memory.h"
#include "tests/support/subprocess.h"
#include "tools/capture/capture.h"

namespace cowherd::testing {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& rest);

struct Profiled : Outcome {
  Capture capture;

  /// The sum of the sites that have `function` anywhere in their stack.
  [[nodiscard]] Site site(std::string_view function) const;
  [[nodiscard]] uint64_t copied_in(SiteKind kind) const;
  [[nodiscard]] bool has_function(const Stack& stack, std::string_view function) const;
  [[nodiscard]] std::vector<Process> with_role(Role role) const;
};

/// Each test has a folder that anybody may use, and copies in it of what it runs: the build folder
/// may be closed to other users.
class ProfilerTest : public ::testing::Test {
 protected:
  ProfilerTest();
  ~ProfilerTest() override;

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }
  [[nodiscard]] std::string cowherd() const { return path("bin/cowherd"); }
  /// A copy of a file from the build folder, at the same path below the test's.
  std::string install(const std::string& name);
  std::string fixture(const std::string& name) { return install("tests/fixtures/" + name); }
  /// fixtures/plain.c, as the system's compiler builds it with these flags.
  std::string compile_plain(const Words& flags);

  /// `wrapper` goes in front of the command `cowherd`. Fails the test if there is no capture.
  Profiled profile(const Words& command, const Words& options = {},
                   const Words& wrapper = unprivileged());
  Profiled exactly(const Words& command) { return profile(command, {"--sample", "all"}); }

  /// Nothing, unless the tests run as root.
  static Words unprivileged();

 private:
  std::string folder_;
};

/// Within 2% or 1 MiB.
MATCHER_P(IsAboutMiB, mebibytes, "") {
  const double expected = mebibytes * double{kMiB};
  *result_listener << "which is " << static_cast<double>(arg) / kMiB << " MiB";
  return std::abs(static_cast<double>(arg) - expected) <= std::max<double>(expected * 0.02, kMiB);
}

}  // namespace cowherd::testing
