// A cache of strings in a parent, and the things that its family may do with it. Prints the
// workers' private memory and the family's proportional memory. Usage: malloc_families WORKLOAD
// With TRIM set, the parent calls malloc_trim before it forks.
#include <malloc.h>
#include <sys/wait.h>

#include <csignal>
#include <unordered_map>
#include <vector>

#include "benchmarks/malloc/common.h"

namespace cowherd::benchmarks {
namespace {

constexpr size_t kEntries = 400'000;
constexpr int kWorkers = 4;
constexpr size_t kRequests = kEntries / 10;

std::unordered_map<std::string, std::string> cache;

std::string key_of(size_t number) { return "session:user:" + std::to_string(1'000'000 + number); }

std::string make_value(Random& random) {
  std::string value(random.between(32, 800), 'v');
  return value;
}

void update(size_t number, Random& random) {
  std::string value = make_value(random);
  cache.at(key_of(number)).swap(value);
}

void update_some(size_t count, Random& random) {
  while (count-- > 0) update(random.below(kEntries), random);
}

void prepare_to_fork() {
  if (std::getenv("TRIM") != nullptr) malloc_trim(0);
}

/// Loading leaves holes: of every four values, one is garbage by the end.
void load() {
  Random random(1);
  std::vector<std::string> garbage;
  for (size_t number = 0; number < kEntries; ++number) {
    cache.emplace(key_of(number), make_value(random));
    if (number % 3 == 0) garbage.push_back(make_value(random));
  }
}

long pss(pid_t process) { return kib(process, "smaps_rollup", "Pss"); }

/// Returns once the child has done its work. It then stands still, to be measured.
template <typename Work>
pid_t start_child(Work work) {
  prepare_to_fork();
  const pid_t child = fork();
  if (child == 0) {
    work();
    raise(SIGSTOP);
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status)) std::abort();
  return child;
}

void end_child(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

void serve(void (*work)(Random&)) {
  load();
  std::vector<pid_t> workers(kWorkers);
  for (uint64_t seed = 2; pid_t & worker : workers) {
    Random random(seed++);
    worker = start_child([&] { work(random); });
  }
  long private_kib = 0;
  long pss_kib = pss(getpid());
  for (const pid_t worker : workers) {
    private_kib += kib(worker, "smaps_rollup", "Private_Dirty");
    pss_kib += pss(worker);
  }
  for (const pid_t worker : workers) end_child(worker);
  std::printf("private_kib=%ld pss_kib=%ld\n", private_kib, pss_kib);
}

void evicting() {
  serve([](Random& random) {
    for (size_t request = 0; request < kRequests; ++request) {
      cache.erase(key_of(random.below(kEntries)));
      cache.emplace(key_of(kEntries + request), make_value(random));
    }
  });
}

void updating() {
  serve([](Random& random) { update_some(kRequests, random); });
}

void replacing_everything() {
  serve([](Random& random) {
    for (size_t step = 0; step < kEntries; ++step) update(step * 7919 % kEntries, random);
  });
}

/// Each child lives while the parent updates a fiftieth of the cache. The figure is the peak.
void forking_100_times() {
  load();
  Random random(2);
  long peak = 0;
  for (int round = 0; round < 100; ++round) {
    const pid_t child = start_child([] {});
    update_some(kEntries / 50, random);
    peak = std::max(peak, pss(getpid()) + pss(child));
    end_child(child);
  }
  std::printf("pss_kib=%ld\n", peak);
}

void churn_alone(int forks) {
  load();
  Random random(2);
  for (int round = 0; round < 20; ++round) {
    if (round < forks) {
      const pid_t child = fork();
      if (child == 0) _exit(execl("/bin/true", "true", nullptr));
      waitpid(child, nullptr, 0);
    }
    update_some(kEntries / 20, random);
  }
  std::printf("pss_kib=%ld\n", pss(getpid()));
}

}  // namespace
}  // namespace cowherd::benchmarks

int main(int argc, char** argv) {
  using namespace cowherd::benchmarks;
  const Workloads workloads = {
      {"evict", evicting},
      {"update", updating},
      {"replace-all", replacing_everything},
      {"fork-100-times", forking_100_times},
      {"fork-exec", [] { churn_alone(20); }},
      {"never-fork", [] { churn_alone(0); }},
  };
  return run_chosen(workloads, argc, argv);
}
