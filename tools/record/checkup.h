// Tries out what a run depends on.
#pragma once

#include <string>
#include <vector>

namespace cowherd {

struct CheckResult {
  enum Grade { kFine, kLimited, kBroken };

  Grade grade = kFine;
  std::string topic;
  std::string text;
  std::string consequence;
};

[[nodiscard]] std::vector<CheckResult> check_machine();

/// From the text of /sys/kernel/mm/transparent_hugepage/enabled.
[[nodiscard]] CheckResult check_huge_pages(const std::string& setting, bool kernel_finds_them);

}  // namespace cowherd
