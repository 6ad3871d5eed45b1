// counted_against_tracing FIGURE tracing|counting|counting-only: the collector's own workloads on
// either heap, through the C interface. Prints the figure, peak resident MB and a checksum.
#include <cowherd/counted.h>

#include <map>
#include <thread>

#include "benchmarks/collector/interfaces.h"
#include "benchmarks/collector/workloads.h"
#include "benchmarks/counted/measuring.h"

namespace cowherd::benchmarks {
namespace {

/// A pointer that is stored gives its count to the field.
class Counting {
 public:
  template <typename T>
  using Ref = T*;
  template <typename T>
  using Array = T*;

  Counting() {
    cow_type_info info{};
    info.references_from = COW_FROM_START;
    array_ = cow_counted_type_register(&info);
    info = {};
    info.uninitialized = true;
    buffer_ = cow_counted_type_register(&info);
  }

  template <typename T>
  void declare() {
    cow_type_info info{};
    info.reference_mask = (1 << T::kReferences) - 1;
    type_of<T> = cow_counted_type_register(&info);
  }
  template <typename T, typename... Values>
  T* make(size_t tail_bytes, Values... values) {
    return new (cow_counted_alloc(type_of<T>, sizeof(T) + tail_bytes)) T{values...};
  }
  template <typename T>
  T** array(size_t size) {
    return static_cast<T**>(cow_counted_alloc(array_, size * sizeof(T*)));
  }
  char* buffer(size_t bytes) { return static_cast<char*>(cow_counted_alloc(buffer_, bytes)); }

  template <typename T>
  static T*& at(T** array, size_t index) {
    return array[index];
  }
  template <typename T>
  void write(void* /*object*/, T*& field, T* value) {
    if (T* before = std::exchange(field, value)) cow_release(before);
  }
  void drop(const void* object) { cow_release(const_cast<void*>(object)); }

 private:
  template <typename T>
  static inline cow_type type_of;

  cow_type array_;
  cow_type buffer_;
};

uint64_t checksum = 0;

template <template <typename> typename Workload, typename Gc>
double milliseconds() {
  Gc gc;
  return ns_each(1'000'000, [&] { checksum = Workload<Gc>::run(gc); });
}

double cpu_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

template <typename Step>
double longest_of(size_t steps, Step step) {
  double longest = 0;
  double before = cpu_milliseconds();
  for (size_t turn = 0; turn < steps; ++turn) {
    step(turn);
    const double now = cpu_milliseconds();
    longest = std::max(longest, now - std::exchange(before, now));
  }
  return longest;
}

template <typename Gc>
struct Serving {
  static constexpr size_t kEntries = Server<Gc>::kEntriesIn200MB;

  Serving() { gc.template declare<Cell<Gc>>(); }
  double fill() {
    return longest_of(kEntries, [&](size_t index) { server.fill(index); });
  }
  double serve(size_t requests) {
    return longest_of(requests, [&](size_t /*turn*/) { checksum += server.request(); });
  }

  /// Of a table that was built with 30% garbage in between, and then used by `body`.
  template <typename Body>
  double private_share(Body body) {
    const double empty = kernel_bytes("Anonymous:");
    for (size_t index = 0; index < kEntries; ++index) {
      server.fill(index);
      drop(gc, server.list(static_cast<int>(index % 2 + 1)));
    }
    const double share = private_in_child(kernel_bytes("Anonymous:") - empty, body);
    checksum += server.request();
    return share;
  }

  Gc gc;
  Server<Gc> server{gc, kEntries};
};

template <typename Gc>
double pause_growing() {
  return Serving<Gc>().fill();
}

template <typename Gc>
double pause_serving() {
  Serving<Gc> serving;
  serving.fill();
  return serving.serve(Server<Gc>::kRequests);
}

/// Lets go of a tree of four million nodes, and goes on allocating.
template <typename Gc>
double pause_dropping() {
  Gc gc;
  gc.template declare<Pair<Gc>>();
  Pair<Gc>* tree = tree_from_leaves(gc, 21, 0);
  return longest_of(100'000, [&](size_t /*turn*/) {
    checksum += drop(gc, std::exchange(tree, tree_from_leaves(gc, 7, 0)));
  });
}

template <typename Gc>
double child_collecting() {
  Serving<Gc> serving;
  return serving.private_share([&] {
    if constexpr (std::is_same_v<Gc, Counting>) {
      cow_counted_collect();
    } else {
      cow_collect(serving.gc.thread(), COW_MAJOR);
    }
  });
}

template <typename Gc>
double child_serving() {
  Serving<Gc> serving;
  return serving.private_share([&] { serving.serve(25'000); });
}

template <typename Gc>
double measure(const std::string& name) {
  const std::map<std::string, double (*)()> figures{
      {"gcbench", milliseconds<GcBench, Gc>},     {"binary-trees", milliseconds<BinaryTrees, Gc>},
      {"server", milliseconds<Server, Gc>},       {"pause-growing", pause_growing<Gc>},
      {"pause-serving", pause_serving<Gc>},       {"pause-dropping", pause_dropping<Gc>},
      {"child-collecting", child_collecting<Gc>}, {"child-serving", child_serving<Gc>}};
  return figures.at(name)();
}

}  // namespace
}  // namespace cowherd::benchmarks

int main(int argc, char** argv) {
  using namespace cowherd::benchmarks;
  if (argc != 3) return fputs("usage: FIGURE tracing|counting|counting-only\n", stderr), 2;
  const std::string heap = argv[2];
  // With a second thread, cycles are collected only where the program says so.
  if (heap == "counting-only") std::thread(pause).detach();
  const double figure =
      heap == "tracing" ? measure<CInterface>(argv[1]) : measure<Counting>(argv[1]);
  printf("%f %f %ju\n", figure, kernel_bytes("VmHWM:", "/proc/self/status") / 1e6,
         uintmax_t{checksum});
}
