// A capture as weighted stacks, which is what flame graphs and pprof take.
#pragma once

#include <string>
#include <vector>

#include "tools/capture/capture.h"
#include "tools/render/metric.h"

namespace cowherd {

struct Sample {
  Stack stack;  ///< Innermost first, and never empty.
  Figures figures;
  pid_t pid = 0;  ///< 0 when it is of no one process.
};

/// Allocator wrappers are folded away. Types, and sites with no stack, get frames of their own.
struct Profile {
  std::vector<Frame> frames;
  std::vector<Sample> samples;
};

[[nodiscard]] Profile profile_of(const Capture& capture);

/// A profile whose stacks index printable names, from the root. Calls from different lines of one
/// native function look alike, so that a flame graph merges them.
struct Flames {
  std::vector<std::string> names;
  std::vector<Sample> samples;
};

[[nodiscard]] Flames flames_of(const Capture& capture);

/// Brendan Gregg's `root;child;leaf 123`, sorted, with each stack once.
[[nodiscard]] std::string folded_stacks(const Capture& capture, Metric metric);

/// A gzipped profile.proto that holds every metric, and opens on `metric`.
[[nodiscard]] std::string pprof_profile(const Capture& capture, Metric metric);

}  // namespace cowherd
