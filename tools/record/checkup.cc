#include "tools/record/checkup.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "tools/analyse/sites.h"
#include "tools/kernel/processes.h"
#include "tools/record/fault_sampler.h"
#include "tools/record/process_reader.h"
#include "tools/record/record.h"
#include "tools/support/error.h"
#include "tools/support/file.h"
#include "tools/support/text.h"

namespace cowherd {
namespace {

using enum CheckResult::Grade;

CheckResult check_kernel() {
  utsname system{};
  uname(&system);
  return {kFine, "kernel",
          fmt::format("Linux {} on {}, with pages of {}", system.release, system.machine,
                      format_bytes(analyse::kPageBytes))};
}

/// The most telling test is a real run, of a shell that forks.
CheckResult check_profiling() {
  try {
    const os::Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    const Capture trial = record({.command = {"/bin/sh", "-c", "(x=1); :"},
                                  .sample_bytes = 0,
                                  .output = nowhere.get(),
                                  .timeout_seconds = 30})
                              .capture;
    const bool saw_pages = trial.processes.size() == 2 && trial.processes[1].copied_bytes != 0;
    const auto has_stack = [](const Site& site) { return site.stack.size() > 1; };
    if (saw_pages && std::ranges::any_of(trial.sites, has_stack)) {
      return {kFine, "profiling", "a trial run saw a fork, its copied pages, and stacks"};
    }
    return {saw_pages ? kLimited : kBroken, "profiling",
            saw_pages ? "a trial run saw copied pages, but no stacks"
                      : "a trial run saw no copied pages",
            trial.notes.empty() ? "/proc/PID/pagemap must be readable; some sandboxes hide it"
                                : printable(trial.notes[0])};
  } catch (const Error& error) {
    return {kBroken, "profiling", error.what()};
  }
}

CheckResult check_contents() {
  std::vector<std::byte> page(analyse::kPageBytes);
  const auto number = reinterpret_cast<uintptr_t>(&page) / analyse::kPageBytes;
  if (recording::ProcessReader(getpid()).read_page(number, page)) {
    const std::string scope = try_read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0");
    if (std::atoi(scope.c_str()) < (geteuid() == 0 ? 3 : 2)) {
      return {kFine, "causes", "pages can be compared with what they held at the fork"};
    }
  }
  return {kLimited, "causes", "/proc/PID/mem cannot be read, so causes will be unknown",
          "it needs kernel.yama.ptrace_scope to be 1 or less"};
}

CheckResult check_writers() {
  const recording::FaultSampler sampler(getpid(), analyse::kFaultPeriod);
  if (sampler.refusal().empty()) return {kFine, "writers", "page faults can be sampled"};
  return {kLimited, "writers", sampler.refusal(), "sites and causes do not depend on them"};
}

CheckResult check_malloc(const std::string& name) {
  try {
    return {kFine, "malloc", fmt::format("--malloc {} preloads {}", name, find_malloc(name)[0])};
  } catch (const Error& error) {
    return {kLimited, "malloc", fmt::format("--malloc {}: {}", name, error.what())};
  }
}

}  // namespace

CheckResult check_huge_pages(const std::string& setting, bool kernel_finds_them) {
  const char* accuracy =
      kernel_finds_them ? "" : "; on them, this kernel's figures are approximate";
  if (setting.find("[always]") != std::string::npos) {
    return {kLimited, "huge pages", fmt::format("always: any large heap gets them{}", accuracy),
            "fork is faster, but khugepaged can copy shared pages that nobody wrote; `madvise` "
            "stops that"};
  }
  if (setting.find("[madvise]") != std::string::npos) {
    return {kFine, "huge pages",
            fmt::format("madvise: only programs that ask get them{}", accuracy),
            "a write copies one small page, and nothing is copied without one"};
  }
  return {kFine, "huge pages", "never",
          "a write copies one small page; forking a large heap is slower"};
}

std::vector<CheckResult> check_machine() {
  return {
      check_kernel(),
      check_profiling(),
      check_contents(),
      check_writers(),
      check_huge_pages(try_read_file("/sys/kernel/mm/transparent_hugepage/enabled").value_or(""),
                       recording::ProcessReader::kernel_finds_ranges()),
      check_malloc("cowherd"),
      check_malloc("jemalloc"),
      {kFine, "memory",
       fmt::format("{}, the limit that reports fit workers into",
                   format_bytes(kernel::memory_limit(getpid())))},
  };
}

}  // namespace cowherd
