// Registers measurements that each get a process of their own, so that no heap meets another.
#pragma once

#include <functional>
#include <string>

namespace cowherd::benchmarks {

/// The benchmark's counters are `figure`, which `measure` returns, `peak` resident bytes and `cpu`
/// seconds. Its time is the process's.
void add_figure(const std::string& name, const std::function<double()>& measure);

/// Runs `measure` in a forked child and returns its result.
double in_child(const std::function<double()>& measure);

void add_memory_figures();

}  // namespace cowherd::benchmarks
