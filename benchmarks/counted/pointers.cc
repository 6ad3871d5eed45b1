// counted_pointers WORKLOAD counted|shared: one workload through cow::Counted or std::shared_ptr,
// in a process that has threads. Prints one figure.
#include <array>
#include <cowherd/counted.hpp>
#include <map>
#include <random>
#include <string>
#include <thread>

#include "benchmarks/counted/measuring.h"

namespace {

using namespace cowherd::benchmarks;

constexpr size_t kNodes = size_t{1} << 24;
constexpr size_t kRecords = 1'000'000;
constexpr size_t kSteps = 20'000'000;

struct CountedPointers {
  template <typename T>
  using Strong = cow::Counted<T>;
  template <typename T>
  using Weak = cow::WeakCounted<T>;
  template <typename T, typename... Arguments>
  static Strong<T> make(Arguments&&... arguments) {
    return cow::make_counted<T>(std::forward<Arguments>(arguments)...);
  }
};

struct SharedPointers {
  template <typename T>
  using Strong = std::shared_ptr<T>;
  template <typename T>
  using Weak = std::weak_ptr<T>;
  template <typename T, typename... Arguments>
  static Strong<T> make(Arguments&&... arguments) {
    return std::make_shared<T>(std::forward<Arguments>(arguments)...);
  }
};

template <typename Body>
void on_two_threads(Body body) {
  const std::jthread other(body, 1);
  body(0);
}

/// Trees of depth 16 through the C interface.
double trees_in_c() {
  cow_type_info info{};
  info.reference_mask = 0b11;
  const cow_type type = cow_counted_type_register(&info);
  const auto tree = [type](const auto& self, int depth) -> void* {
    void* left = depth != 0 ? self(self, depth - 1) : nullptr;
    void* right = depth != 0 ? self(self, depth - 1) : nullptr;
    return new (cow_counted_alloc(type, 16)) std::array<void*, 2>{left, right};
  };
  return ns_each(kNodes, [&] {
    for (size_t round = kNodes >> 17; round > 0; --round) cow_release(tree(tree, 16));
  });
}

template <typename Pointers>
struct Workloads {
  template <typename T>
  using Strong = typename Pointers::template Strong<T>;
  using Record = std::array<char, 128>;

  struct Node {
    Node(Strong<Node> first, Strong<Node> second)
        : left(std::move(first)), right(std::move(second)) {}
    Strong<Node> left, right;
    using References = cow::References<&Node::left, &Node::right>;
  };

  static Strong<Node> tree(int depth) {
    if (depth == 0) return Pointers::template make<Node>(nullptr, nullptr);
    return Pointers::template make<Node>(tree(depth - 1), tree(depth - 1));
  }

  template <int depth>
  static double trees() {
    return ns_each(kNodes, [] {
      for (size_t round = kNodes >> (depth + 1); round > 0; --round) keep(tree(depth));
    });
  }
  static double trees_on_two_threads() {
    return ns_each(2 * kNodes, [] { on_two_threads([](int /*which*/) { trees<16>(); }); });
  }

  static std::vector<Strong<Record>> records(size_t count) {
    std::vector<Strong<Record>> all(count);
    for (auto& record : all) record = Pointers::template make<Record>();
    return all;
  }

  /// The percentage of the records' bytes that a child makes private.
  static double sharing() {
    const auto all = records(kRecords);
    return private_in_child(kRecords * sizeof(Record), [&] {
      for (const auto& record : all) keep(Strong<Record>(record));
    });
  }

  static double replace() {
    auto all = records(kRecords);
    std::minstd_rand random;
    return ns_each(kSteps / 4, [&] {
      for (size_t step = 0; step < kSteps / 4; ++step) {
        all[random() % kRecords] = Pointers::template make<Record>();
      }
    });
  }

  template <size_t count>
  static double copy() {
    const auto all = records(count);
    std::minstd_rand random;
    return ns_each(kSteps, [&] {
      for (size_t step = 0; step < kSteps; ++step) keep(Strong<Record>(all[random() % count]));
    });
  }

  template <size_t apart>
  static double copy_on_two_threads() {
    const auto all = records(2);
    return ns_each(kSteps / 2, [&] {
      on_two_threads([&](int which) {
        for (size_t step = 0; step < kSteps / 4; ++step) keep(Strong<Record>(all[which * apart]));
      });
    });
  }

  static double lock() {
    const auto record = Pointers::template make<Record>();
    const typename Pointers::template Weak<Record> weak = record;
    return ns_each(kSteps, [&] {
      for (size_t step = 0; step < kSteps; ++step) keep(weak.lock());
    });
  }

  static double run(const std::string& name) {
    const std::map<std::string, double (*)()> workloads{
        {"sharing", sharing},
        {"trees-4", trees<4>},
        {"trees-10", trees<10>},
        {"trees-16", trees<16>},
        {"trees-16-in-c", std::same_as<Pointers, CountedPointers> ? trees_in_c : trees<16>},
        {"trees-21", trees<21>},
        {"trees-two-threads", trees_on_two_threads},
        {"replace", replace},
        {"copy-one", copy<1>},
        {"copy-random", copy<kRecords>},
        {"copy-same-two-threads", copy_on_two_threads<0>},
        {"copy-neighbours-two-threads", copy_on_two_threads<1>},
        {"weak-lock", lock}};
    return workloads.at(name)();
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: counted_pointers WORKLOAD counted|shared\n", stderr), 2;
  std::thread(pause).detach();  // Both kinds of pointer skip atomic instructions without one.
  const bool counted = argv[2] == std::string("counted");
  printf("%.2f\n", counted ? Workloads<CountedPointers>::run(argv[1])
                           : Workloads<SharedPointers>::run(argv[1]));
}
