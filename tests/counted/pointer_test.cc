// cow::Counted and cow::WeakCounted, on one thread and on several.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/single_threaded.h>

#include <atomic>
#include <cowherd/counted.hpp>
#include <filesystem>
#include <latch>
#include <map>
#include <mutex>
#include <random>
#include <span>
#include <thread>
#include <unordered_set>

#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using cow::Counted;
using cow::make_counted;
using cow::WeakCounted;

size_t live_objects() { return cow_counted_heap_stats().live_objects; }

std::atomic<int> nodes = 0;

struct Node {
  explicit Node(Counted<Node> rest = nullptr) : next(std::move(rest)) { ++nodes; }
  ~Node() {
    EXPECT_FALSE(std::exchange(destroyed, true));
    --nodes;
  }

  Counted<Node> next;
  std::vector<Counted<Node>> children;
  WeakCounted<Node> parent;
  bool destroyed = false;
  using References = cow::References<&Node::next, &Node::children>;
};

template <typename Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) threads[index] = std::jthread(body, index);
}

TEST(Counted, DestroysWithTheLastReference) {
  static_assert(sizeof(Counted<Node>) == sizeof(void*));
  Counted<Node> first = make_counted<Node>(make_counted<Node>());
  const WeakCounted<const Node> weak = first;
  std::unordered_set<Counted<Node>> set{first, weak.lock() == first ? first : nullptr};
  EXPECT_EQ(first.use_count(), 2);
  set.clear();
  EXPECT_EQ(nodes, 2);
  first = first->next;
  EXPECT_EQ(nodes, 1);
  EXPECT_TRUE(weak.expired());
  EXPECT_EQ(weak.lock(), nullptr);
}

TEST(Counted, HoldsAnyClassThroughAnyBase) {
  struct Tag {
    char letter = 'a';
  };
  struct Flag {
    char set = 1;
  };
  struct alignas(256) Both : Tag, Flag {
    Counted<std::string> text = make_counted<std::string>(100, 'x');
    Counted<std::filesystem::path> path = make_counted<std::filesystem::path>("/");
    Counted<const std::array<char, 100'000>> large = make_counted<std::array<char, 100'000>>();
  };
  Counted<Flag> flag = make_counted<Both>();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(flag.get()) % 256, 1);
  Counted<void> erased = Counted<Both>(static_cast<Both*>(flag.get()));
  flag.reset();
  EXPECT_EQ(static_cast<Both*>(erased.get())->text->size(), 100);
  erased.reset();
  EXPECT_EQ(live_objects(), 0);
}

template <int number>
struct Numbered {
  std::array<int, 1 + number % 5> values{number};
  Counted<int> first() { return Counted<int>::adopt(values.data()); }
};

TEST(Counted, KeepsMoreClassesApartThanAThreadHasWays) {
  std::vector<std::pair<int, Counted<int>>> all;
  const auto add = [&]<int... numbers>(std::integer_sequence<int, numbers...>) {
    (all.emplace_back(numbers, make_counted<Numbered<numbers>>().detach()->first()), ...);
  };
  std::minstd_rand random;
  for (int round = 0; round < 2000; ++round) {
    add(std::make_integer_sequence<int, cow::detail::ThreadState::kWays + 1>());
    all.resize(all.size() - random() % 32);
  }
  for (const auto& [number, value] : all) ASSERT_EQ(*value, number);
  all.clear();
  EXPECT_EQ(live_objects(), 0);
}

TEST(Counted, FreesTheMemoryWhenAConstructorThrows) {
  struct Failing {
    explicit Failing(WeakCounted<Failing>& self) {
      self = Counted<Failing>(this);
      throw std::range_error("no");
    }
    ~Failing() { ADD_FAILURE(); }
    Counted<Node> member = make_counted<Node>();
  };
  WeakCounted<Failing> weak;
  EXPECT_THROW((void)make_counted<Failing>(weak), std::range_error);
  EXPECT_TRUE(weak.expired());
  weak.reset();
  EXPECT_EQ(live_objects(), 0);
}

TEST(Counted, FreesALongChainWithoutRecursion) {
  Counted<Node> list;
  for (int length = 0; length < 300'000; ++length) list = make_counted<Node>(std::move(list));
  list.reset();
  EXPECT_EQ(nodes, 0);
  EXPECT_EQ(live_objects(), 0);
}

struct Hub {
  explicit Hub(int& deaths) : died(deaths) { EXPECT_EQ(cow_counted_collect(), 0); }
  ~Hub() {
    EXPECT_EQ(self.lock(), nullptr);
    EXPECT_EQ(by_name["next"].value_or(nullptr), nullptr);
    EXPECT_EQ(*label, "kept until now");
    ++died;
  }

  int& died;
  std::map<std::string, std::optional<Counted<Hub>>> by_name;
  Counted<std::string> label = make_counted<std::string>("kept until now");
  Counted<Hub> unlisted;
  WeakCounted<Hub> self;
  using References = cow::References<&Hub::by_name, &Hub::label>;
};

TEST(Counted, CollectsCyclesThroughContainersAndShowsNoDestructorADeadObject) {
  int deaths = 0;
  Counted<Hub> outside = make_counted<Hub>(deaths);
  {
    const Counted<Hub> first = make_counted<Hub>(deaths);
    const Counted<Hub> second = make_counted<Hub>(deaths);
    first->by_name["next"] = second;
    second->by_name["next"] = outside->unlisted = first;
    first->self = second;
    second->self = first;
  }
  EXPECT_EQ(cow_counted_collect(), 0);
  outside.reset();
  EXPECT_EQ(deaths, 1);
  EXPECT_EQ(cow_counted_collect(), 2);
  EXPECT_EQ(deaths, 3);
  EXPECT_EQ(live_objects(), 0);
}

struct Ring;
struct Links {
  Counted<Ring> plain[2];
  std::array<Counted<Ring>, 2> standard;
  using References = cow::References<&Links::plain, &Links::standard>;
};
struct Ring {
  std::string name;
  Links links;
  using References = cow::References<&Ring::links>;
};

TEST(Counted, CollectsACycleOfAggregatesThroughArraysAndMembers) {
  Counted<Ring> ring = make_counted<Ring>("ring");
  ring->links.plain[1] = ring->links.standard[1] = ring;
  const auto view = make_counted<std::span<Counted<Ring>>>(ring->links.plain);
  EXPECT_EQ(cow_counted_collect(), 0);
  ring.reset();
  EXPECT_EQ(cow_counted_collect(), 1);
}

/// Its constructor makes all the other objects of its cycle.
struct Family {
  explicit Family(int size, Family* head = nullptr) : parent(head) {
    for (int count = 1; count < size; ++count) children.push_back(make_counted<Family>(1, this));
  }

  Counted<Family> parent;
  std::vector<Counted<Family>> children;
  std::array<char, 224> padding{};
  using References = cow::References<&Family::parent, &Family::children>;
};

TEST(Counted, CollectsByItselfThoughTheHeapGrowsWithinConstructors) {
  if (__libc_single_threaded == 0) GTEST_SKIP() << "a sanitizer has started a thread";
  for (int round = 0; round < 160; ++round) (void)make_counted<Family>(1024);
  EXPECT_LT(cow_counted_heap_stats().heap_bytes, 8 << 20);
  cow_counted_collect();  // LeakSanitizer would report what the last cycles own.
}

TEST(Counted, ServesForkHandlersThatAreOlderThanItsFirstObject) {
  const auto handler = [] { (void)make_counted<Node>(); };
  const auto body = [&] {
    pthread_atfork(handler, handler, handler);
    handler();
    return run_in_child([] { return 0; }, std::chrono::seconds(10)).status;
  };
  EXPECT_EQ(run_in_child(body, std::chrono::seconds(20)).status, 0);
}

TEST(CountedThreads, AgreeOnACountThatOverflows) {
  const Counted<Node> node = make_counted<Node>();
  on_threads(4, [&](int /*index*/) {
    for (int round = 0; round < 5; ++round) (void)std::vector<Counted<Node>>(20'000, node);
  });
  EXPECT_EQ(node.use_count(), 1);
}

TEST(CountedThreads, RaceToLockAndToReleaseLast) {
  constexpr int kThreads = 4;
  std::vector<std::vector<Counted<Node>>> copies(kThreads);
  for (int each = 0; each < 20'000; ++each) copies[0].push_back(make_counted<Node>());
  for (int index = 1; index < kThreads; ++index) copies[index] = copies[0];
  std::latch start(kThreads);
  on_threads(kThreads, [&](int index) {
    start.arrive_and_wait();
    for (Counted<Node>& node : copies[index]) {
      const WeakCounted<Node> weak = std::exchange(node, nullptr);
      const Counted<Node> again = weak.lock();
      EXPECT_FALSE(again && again->destroyed);
    }
  });
  EXPECT_EQ(nodes, 0);
  EXPECT_EQ(live_objects(), 0);
}

/// Requests that make cycles, hand them to other threads, and let go of them outside any scope.
class Server {
 public:
  void serve(std::minstd_rand& random) {
    Counted<Node> taken;
    const cow::CountedScope scope;
    Counted<Node> node = make_counted<Node>();
    for (size_t child = random() % 20; child > 0; --child) {
      node->children.push_back(make_counted<Node>(random() % 8 == 0 ? node : nullptr));
      node->children.back()->parent = node;
    }
    const std::scoped_lock locked(mutex_);
    taken = std::exchange(mailboxes_[random() % mailboxes_.size()], std::move(node));
    if (!taken) return;
    for (const Counted<Node>& child : taken->children) EXPECT_EQ(child->parent.lock(), taken);
  }

 private:
  std::mutex mutex_;
  std::array<Counted<Node>, 64> mailboxes_;
};

TEST(CountedThreads, CollectCyclesBetweenRequests) {
  {
    Server server;
    on_threads(4, [&](int index) {
      std::minstd_rand random(index + 1);
      for (int request = 0; request < 8000; ++request) server.serve(random);
    });
  }
  EXPECT_GT(cow_counted_heap_stats().collected_objects, 0);
  cow_counted_collect();
  EXPECT_EQ(nodes, 0);
  EXPECT_EQ(live_objects(), 0);
}

TEST(CountedThreads, ACollectionLetsThroughAThreadThatOneInsideWaitsFor) {
  Counted<Node> node = make_counted<Node>();
  std::optional<cow::CountedScope> scope(std::in_place);
  const std::jthread collector(cow_counted_collect);
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  std::jthread([&] { node.reset(); }).join();
  EXPECT_EQ(cow_counted_heap_stats().collections, 0);
  scope.reset();
}

void fork_while_serving() {
  Server server;
  const auto churn = [&](const std::stop_token& stop) {
    for (std::minstd_rand own; !stop.stop_requested();) {
      server.serve(own);
      if (own() % 256 == 0) cow_counted_collect();
    }
  };
  const std::jthread first(churn);
  const std::jthread second(churn);
  for (int forks = 0; forks < 30; ++forks) {
    // It avoids malloc, which a sanitizer may have left locked.
    const Outcome child = run_in_child([] {
      Counted<Node> list;
      for (int length = 0; length < 5000; ++length) list = make_counted<Node>(std::move(list));
      cow_counted_collect();
      int length = 0;
      for (; list; list = list->next) ++length;
      return length == 5000 ? 0 : 1;
    });
    ASSERT_EQ(child.status, 0) << child.err;
  }
}

TEST(CountedThreads, AChildForkedAtAnyInstantGoesOn) {
  (void)make_counted<Node>();
  fork_while_serving();
  cow_counted_collect();
  EXPECT_EQ(live_objects(), 0);
}

}  // namespace
}  // namespace cowherd::testing
