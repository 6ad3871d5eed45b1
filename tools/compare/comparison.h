// A grid of settings for one command, and what its runs measured.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace cowherd::compare {

/// One `--vary`: `malloc`, `gc`, or an environment variable.
struct Axis {
  std::string name;
  std::vector<std::string> values;  ///< An empty one leaves the variable as it is.
};

/// What the cowherd heaps of all the processes in one run reported.
struct CollectorStats {
  uint64_t collections = 0;
  uint64_t minor_collections = 0;
  uint64_t major_collections = 0;
  uint64_t compactions = 0;
  uint64_t time_ns = 0;
  uint64_t longest_pause_ns = 0;
  uint64_t heap_pages = 0;
  uint64_t heap_bytes = 0;
  uint64_t live_slots = 0;
  uint64_t free_slots = 0;
};

/// One run that succeeded.
struct Trial {
  double seconds = 0;
  uint64_t peak_pss_bytes = 0;
  uint64_t final_pss_bytes = 0;
  uint64_t copied_bytes = 0;
  std::optional<CollectorStats> collector;
};

struct Cell {
  std::vector<std::string> values;       ///< One for each axis.
  std::vector<std::string> environment;  ///< NAME=VALUE
  std::vector<std::string> preloads;
  std::vector<Trial> trials;
  std::string failure;  ///< Such as `exit 1` or `timed out`. A cell that fails is not run again.

  [[nodiscard]] bool is_measured() const { return failure.empty() && !trials.empty(); }
};

struct Comparison {
  std::vector<std::string> command;
  std::vector<Axis> axes;
  std::vector<Cell> cells;  ///< Every combination, with the last axis changing fastest.
  bool interrupted = false;
  std::set<std::string> warnings;  ///< Sentences on figures that are not what they seem.
};

inline constexpr size_t kMostCells = 4096;

/// From `NAME=A,B,C`, where `\,` is a comma within a value. Throws Error.
[[nodiscard]] Axis parse_axis(const std::string& text);

/// Cells with their values, and nothing else yet. Throws Error.
[[nodiscard]] Comparison make_grid(std::vector<std::string> command, std::vector<Axis> axes);

/// `malloc=jemalloc GROWTH=1.1`
[[nodiscard]] std::string describe(const Comparison& comparison, const Cell& cell);

/// Adds up the lines of a COWHERD_GC_STATS_FILE; nothing when it has none.
[[nodiscard]] std::optional<CollectorStats> parse_collector_stats(std::string_view lines);

}  // namespace cowherd::compare
