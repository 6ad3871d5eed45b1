#include "collector/stats_file.h"

#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

namespace cowherd::gc {
namespace {

constexpr uint64_t kNsPerMs = 1'000'000;

// clang-format off
#define FOR_EACH_STATISTIC(STATISTIC) \
  STATISTIC(count, totals.minor_count + totals.major_count) \
  STATISTIC(minor_gc_count, totals.minor_count) \
  STATISTIC(major_gc_count, totals.major_count) \
  STATISTIC(compact_count, totals.compact_count) \
  STATISTIC(time, (totals.marking_ns + totals.sweeping_ns) / kNsPerMs) \
  STATISTIC(marking_time, totals.marking_ns / kNsPerMs) \
  STATISTIC(sweeping_time, totals.sweeping_ns / kNsPerMs) \
  STATISTIC(time_ns, totals.marking_ns + totals.sweeping_ns) \
  STATISTIC(max_pause_ns, totals.max_pause_ns) \
  STATISTIC(heap_page_size, pages.page_size()) \
  STATISTIC(heap_allocated_pages, pages.used_bytes() / pages.page_size()) \
  STATISTIC(heap_bytes, pages.used_bytes() + pages.dirty_bytes()) \
  STATISTIC(heap_live_bytes, census.used_bytes) \
  STATISTIC(heap_capacity, policy.capacity()) \
  STATISTIC(heap_available_slots, census.available_slots) \
  STATISTIC(heap_live_slots, census.used_slots) \
  STATISTIC(heap_free_slots, census.available_slots - census.used_slots) \
  STATISTIC(total_allocated_objects, census.total_allocated) \
  STATISTIC(total_freed_objects, census.total_freed) \
  STATISTIC(total_moved_objects, totals.moved_objects) \
  STATISTIC(old_objects, census.old_slots) \
  STATISTIC(old_objects_limit, policy.old_limit()) \
  STATISTIC(malloc_increase_bytes, policy.malloc_increase()) \
  STATISTIC(malloc_increase_bytes_limit, policy.malloc_limit())
// clang-format on

}  // namespace

cow_stats take_stats(Collector& collector, const Space& space) {
  const Journal::Totals& totals = collector.journal().totals();
  const Policy& policy = collector.policy();
  const Census& census = space.census();
  const PageHeap& pages = space.pages();
  cow_stats stats{};
#define TAKE(name, value) stats.name = value;
  FOR_EACH_STATISTIC(TAKE)
#undef TAKE
  return stats;
}

// By the time it is written, the program may have changed its directory and its environment.
StatsFile::StatsFile(const char* path) {
  if (path == nullptr) return;
  char directory[PATH_MAX] = "";
  const bool relative = path[0] != '/' && getcwd(directory, PATH_MAX) != nullptr;
  if (std::snprintf(path_, PATH_MAX, "%s%s%s", directory, relative ? "/" : "", path) >= PATH_MAX) {
    path_[0] = '\0';
  }
}

// The line is shorter than stdio's buffer, so it is appended whole however many processes write.
void StatsFile::append(const cow_stats& stats) const {
  FILE* file = std::fopen(path_, "ae");
  if (file != nullptr) {
    std::fprintf(file, "{\"pid\":%d", getpid());
#define PRINT(name, value) std::fprintf(file, ",\"" #name "\":%" PRIu64, stats.name);
    FOR_EACH_STATISTIC(PRINT)
#undef PRINT
    std::fputs("}\n", file);
  }
  if (file == nullptr || std::fclose(file) != 0) {
    std::fprintf(stderr, "cowherd: cannot write statistics to %s: %s\n", path_,
                 std::strerror(errno));
  }
}

}  // namespace cowherd::gc
