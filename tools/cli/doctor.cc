#include <fmt/format.h>

#include "tools/cli/command.h"
#include "tools/record/checkup.h"
#include "tools/support/file.h"
#include "tools/support/text.h"

namespace cowherd::cli {
namespace {

int doctor() {
  std::string text;
  bool can_profile = true;
  for (const CheckResult& result : check_machine()) {
    const char* mark = result.grade == CheckResult::kFine      ? "ok"
                       : result.grade == CheckResult::kLimited ? "note"
                                                               : "FAIL";
    text += fmt::format("{:6}{:12}{}\n", mark, result.topic, printable(result.text));
    if (!result.consequence.empty()) text += fmt::format("{:18}{}\n", "", result.consequence);
    can_profile &= result.grade != CheckResult::kBroken;
  }
  write_output("", text);
  return can_profile ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Show what this machine lets cowherd measure",
      .examples = {"cowherd doctor"},
      .run = doctor,
  };
}

}  // namespace cowherd::cli
