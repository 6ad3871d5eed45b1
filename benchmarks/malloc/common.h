// What the malloc benchmarks share.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <map>
#include <string>

namespace cowherd::benchmarks {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  size_t below(size_t limit) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 32) * limit >> 32;
  }
  size_t between(size_t least, size_t most) { return least + below(most - least + 1); }
  /// Each doubling from 2^least_power to 2^most_power is as likely as the others.
  size_t of_any_scale(size_t least_power, size_t most_power) {
    const size_t floor = size_t{1} << between(least_power, most_power - 1);
    return floor + below(floor);
  }

 private:
  uint64_t state_;
};

/// A figure in KiB from a file in /proc/PID.
inline long kib(pid_t process, const std::string& file, const std::string& field) {
  std::ifstream lines("/proc/" + std::to_string(process) + "/" + file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field + ":")) return std::stol(line.substr(field.size() + 1));
  }
  std::abort();
}

using Workloads = std::map<std::string, void (*)()>;

/// Runs the workload that the only argument names.
inline int run_chosen(const Workloads& workloads, int argc, char** argv) {
  if (argc == 2 && workloads.contains(argv[1])) {
    workloads.at(argv[1])();
    return 0;
  }
  for (const auto& workload : workloads) std::printf("%s\n", workload.first.c_str());
  return 2;
}

}  // namespace cowherd::benchmarks
