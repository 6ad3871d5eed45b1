// A heap's figures, and the file that they are appended to.
#pragma once

#include <climits>

#include "collector/collector.h"

namespace cowherd::gc {

/// Needs the heap's lock.
[[nodiscard]] cow_stats take_stats(Collector& collector, const Space& space);

class StatsFile {
 public:
  /// `path` is null when no file is wanted.
  explicit StatsFile(const char* path);

  [[nodiscard]] bool wanted() const { return path_[0] != '\0'; }
  /// Appends one line of JSON, or says on stderr why it cannot.
  void append(const cow_stats& stats) const;

 private:
  char path_[PATH_MAX] = {};
};

}  // namespace cowherd::gc
