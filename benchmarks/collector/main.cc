// Speed and pauses beside Boehm's collector. `run` makes the tables from what this reports.
#include <benchmark/benchmark.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "benchmarks/collector/figures.h"
#include "benchmarks/collector/interfaces.h"
#include "benchmarks/collector/shapes.h"

namespace cowherd::benchmarks {
namespace {

rusage last_child;

double seconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

template <template <typename> typename Workload, typename Gc>
double checksum() {
  Gc gc;
  return static_cast<double>(Workload<Gc>::run(gc) % 1'000'000'007);
}

template <template <typename> typename Workload, bool in_cpp = true>
void add_workload(const std::string& name) {
  add_figure(name + "/boehm", checksum<Workload, BoehmInterface<false>>);
  add_figure(name + "/boehm_parallel", checksum<Workload, BoehmInterface<true>>);
  add_figure(name + "/c", checksum<Workload, CInterface>);
  if constexpr (in_cpp) add_figure(name + "/cpp", checksum<Workload, CppInterface>);
}

/// The longest that one request, or the making of one entry, took in the thread's CPU time. That
/// counts lazy sweeping and the return of pages too. Every entry is replaced about once.
template <typename Gc, size_t scale>
double longest_pause() {
  constexpr size_t kEntries = scale * Server<Gc>::kEntriesIn200MB;
  Gc gc;
  gc.template declare<Cell<Gc>>();
  Server<Gc> server(gc, kEntries);
  double longest = 0;
  double before = seconds(CLOCK_THREAD_CPUTIME_ID);
  for (size_t turn = 0; turn < kEntries + scale * Server<Gc>::kRequests; ++turn) {
    turn < kEntries ? server.fill(turn) : benchmark::DoNotOptimize(server.request());
    const double now = seconds(CLOCK_THREAD_CPUTIME_ID);
    longest = std::max(longest, now - std::exchange(before, now));
  }
  return longest;
}

/// Requests per second, from threads that divide the table and the requests between them.
template <size_t threads>
double throughput() {
  using Share = Server<CInterface>;
  CInterface main;
  main.declare<Cell<CInterface>>();
  cow_thread_detach(main.thread());
  const auto serve = [&] {
    CInterface gc(main.heap());
    Share server(gc, Share::kEntriesIn200MB / threads);
    for (size_t index = 0; index < Share::kEntriesIn200MB / threads; ++index) server.fill(index);
    for (size_t each = 0; each < Share::kRequests / threads; ++each) {
      benchmark::DoNotOptimize(server.request());
    }
  };
  const double start = seconds(CLOCK_MONOTONIC);
  {
    std::array<std::jthread, threads> workers;
    for (std::jthread& worker : workers) worker = std::jthread(serve);
  }
  return Share::kRequests / (seconds(CLOCK_MONOTONIC) - start);
}

}  // namespace

double in_child(const std::function<double()>& measure) {
  void* shared = mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  if (child == 0) {
    *static_cast<double*>(shared) = measure();
    _exit(0);
  }
  int status = 0;
  if (wait4(child, &status, 0, &last_child) != child || status != 0) {
    fprintf(stderr, "a measurement ended with wait status %d\n", status);
    _exit(1);
  }
  const double figure = *static_cast<double*>(shared);
  munmap(shared, 8);
  return figure;
}

void add_figure(const std::string& name, const std::function<double()>& measure) {
  const auto run = [measure](benchmark::State& state) {
    while (state.KeepRunning()) state.counters["figure"] = in_child(measure);
    state.counters["peak"] = static_cast<double>(last_child.ru_maxrss) * 1024;
    for (const timeval time : {last_child.ru_utime, last_child.ru_stime}) {
      state.counters["cpu"] += static_cast<double>(time.tv_sec * 1'000'000 + time.tv_usec) / 1e6;
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(1)->Unit(benchmark::kMillisecond);
}

}  // namespace cowherd::benchmarks

int main(int argc, char** argv) {
  using namespace cowherd::benchmarks;
  add_workload<GcBench>("speed/gcbench");
  add_workload<BinaryTrees>("speed/binary_trees");
  add_workload<Server>("speed/server");
  add_workload<LongLists>("shape/long_lists");
  add_workload<HugeArray>("shape/huge_array");
  add_workload<LargeBuffers>("shape/large_buffers");
  add_workload<ManyTypes, false>("shape/many_types");
  add_workload<ManyFinalizers>("shape/many_finalizers");
  add_workload<Splay>("shape/splay");
  add_figure("pause/200MB/boehm", longest_pause<BoehmInterface<false>, 1>);
  add_figure("pause/200MB/c", longest_pause<CInterface, 1>);
  add_figure("pause/200MB/cpp", longest_pause<CppInterface, 1>);
  add_figure("pause/2GB/c", longest_pause<CInterface, 10>);
  add_figure("threads/1/c", throughput<1>);
  add_figure("threads/2/c", throughput<2>);
  add_memory_figures();
  benchmark::Initialize(&argc, argv);
  return benchmark::RunSpecifiedBenchmarks() != 0 ? 0 : 1;
}
