// What both programs here measure with.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <string>

namespace cowherd::benchmarks {

template <typename T>
void keep(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

template <typename Body>
double ns_each(size_t count, Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  return taken.count() / static_cast<double>(count);
}

/// A line of smaps_rollup, or of status.
inline double kernel_bytes(const char* name, const char* file = "/proc/self/smaps_rollup") {
  std::ifstream lines(file);
  for (std::string word; lines >> word && word != name;) continue;
  double kib = 0;
  lines >> kib;
  return kib * 1024;
}

/// Returns only in a forked child, with the percentage of `heap_bytes` that `body` made private.
template <typename Body>
double private_in_child(double heap_bytes, Body body) {
  if (int status = 0; fork() != 0) _exit(wait(&status) > 0 && status == 0 ? 0 : 1);
  const double before = kernel_bytes("Private_Dirty:");
  body();
  return 100 * (kernel_bytes("Private_Dirty:") - before) / heap_bytes;
}

}  // namespace cowherd::benchmarks
