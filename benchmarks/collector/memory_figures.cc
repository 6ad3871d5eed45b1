// What stays shared after a fork, and what compaction gives back, by the kernel's counters.
#include <fstream>

#include "benchmarks/collector/figures.h"
#include "benchmarks/collector/interfaces.h"
#include "benchmarks/collector/workloads.h"

namespace cowherd::benchmarks {
namespace {

using Boehm = BoehmInterface<false>;

double kernel_bytes(const std::string& name) {
  std::ifstream rollup("/proc/self/smaps_rollup");
  std::string word;
  while (rollup >> word && word != name) continue;
  double kib = 0;
  rollup >> kib;
  return kib * 1024;
}

void collect(CInterface& gc, cow_collection collection) { cow_collect(gc.thread(), collection); }
void collect(Boehm& /*gc*/, cow_collection /*collection*/) { GC_gcollect_and_unmap(); }

/// A child's private memory as a share of the server's heap, built with 30% garbage in between.
template <typename Gc, bool allocates>
double private_share() {
  if constexpr (std::is_same_v<Gc, Boehm>) GC_set_handle_fork(1);
  const double empty = kernel_bytes("Anonymous:");
  Gc gc;
  gc.template declare<Cell<Gc>>();
  Server<Gc> server(gc, Server<Gc>::kEntriesIn200MB);
  for (size_t index = 0; index < Server<Gc>::kEntriesIn200MB; ++index) {
    server.fill(index);
    (void)server.list(index % 2 + 1);
  }
  const double heap = kernel_bytes("Anonymous:") - empty;
  return in_child([&] {
    if (!allocates) collect(gc, COW_MAJOR);
    for (size_t bytes = 0; allocates && bytes < 200'000'000; bytes += 24 * 328) {
      (void)server.list(24);
    }
    const double share = kernel_bytes("Private_Dirty:") / heap;
    return server.request() != 0 ? share : 0;  // The table is in use to the end.
  });
}

/// Five million objects of 48 bytes, of which a random 5% are kept.
template <typename Gc>
double resident_over_live() {
  constexpr size_t kObjects = 5'000'000;
  constexpr size_t kBytes = 48;
  const double empty = kernel_bytes("Anonymous:");
  Gc gc;
  gc.template declare<Cell<Gc>>();
  Cell<Gc>* list = nullptr;
  for (uint64_t each = 0; each < kObjects; ++each) {
    list = gc.template make<Cell<Gc>>(kBytes - sizeof(Cell<Gc>), list, each);
  }
  Random random;
  size_t kept = 1;
  for (Cell<Gc>* last = list; last->next != nullptr;) {
    if (random.below(20) == 0) {
      last = last->next;
      ++kept;
    } else {
      Cell<Gc>* dropped = last->next;
      gc.write(last, last->next, dropped->next);
      gc.write(dropped, dropped->next, nullptr);
    }
  }
  collect(gc, COW_COMPACT);
  const double resident = kernel_bytes("Anonymous:") - empty;
  return list->value != 0 ? resident / static_cast<double>(kept * kBytes) : 0;
}

/// What a heap with one object in it adds to the process's resident memory.
template <typename Gc>
double smallest_heap() {
  kernel_bytes("Anonymous:");  // Reading takes memory too.
  const double empty = kernel_bytes("Anonymous:");
  Gc gc;
  gc.template declare<Cell<Gc>>();
  const Cell<Gc>* volatile only = gc.template make<Cell<Gc>>(0, nullptr, uint64_t{1});
  return static_cast<double>(only->value) * (kernel_bytes("Anonymous:") - empty);
}

}  // namespace

void add_memory_figures() {
  add_figure("memory/smallest_heap/boehm", smallest_heap<Boehm>);
  add_figure("memory/smallest_heap/c", smallest_heap<CInterface>);
  add_figure("memory/child_collects/boehm", private_share<Boehm, false>);
  add_figure("memory/child_collects/c", private_share<CInterface, false>);
  add_figure("memory/child_allocates/boehm", private_share<Boehm, true>);
  add_figure("memory/child_allocates/c", private_share<CInterface, true>);
  add_figure("memory/resident_over_live/boehm", resident_over_live<Boehm>);
  add_figure("memory/resident_over_live/c", resident_over_live<CInterface>);
}

}  // namespace cowherd::benchmarks
