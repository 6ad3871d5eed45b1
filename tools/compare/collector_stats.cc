#include <nlohmann/json.hpp>

#include "tools/compare/comparison.h"
#include "tools/support/text.h"

namespace cowherd::compare {

std::optional<CollectorStats> parse_collector_stats(std::string_view lines) {
  std::optional<CollectorStats> stats;
  for (const std::string_view line : split(lines, '\n')) {
    // A process that was killed may have left half a line.
    const auto heap = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!heap.is_object()) continue;
    const auto figure = [&](const char* key) -> uint64_t {
      const auto found = heap.find(key);
      return found != heap.end() && found->is_number_unsigned() ? found->get<uint64_t>() : 0;
    };
    CollectorStats& sum = stats ? *stats : stats.emplace();
    sum.collections += figure("count");
    sum.minor_collections += figure("minor_gc_count");
    sum.major_collections += figure("major_gc_count");
    sum.compactions += figure("compact_count");
    sum.time_ns += figure("time_ns");
    sum.longest_pause_ns = std::max(sum.longest_pause_ns, figure("max_pause_ns"));
    sum.heap_pages += figure("heap_allocated_pages");
    sum.heap_bytes += figure("heap_bytes");
    sum.live_slots += figure("heap_live_slots");
    sum.free_slots += figure("heap_free_slots");
  }
  return stats;
}

}  // namespace cowherd::compare
