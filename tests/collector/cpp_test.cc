// The C++ interface, run with every check on. What must not compile is in misuse.cc.
#include <gmock/gmock.h>

#include <cowherd/gc.hpp>
#include <memory>
#include <string>

namespace {

constexpr cow_heap_options kChecking{.stress = 5, .verify = COW_ON, .move_all = COW_ON};

struct Leaf {
  int value;
  using References = cow::References<>;
};

struct Link {
  cow::Field<Link> next;
  cow::Field<Leaf> leaf;
  using References = cow::References<&Link::next, &Link::leaf>;
};

/// Its constructor collects between one store and the next.
struct Tree {
  Tree(cow::Thread& thread, int depth)
      : left(depth > 0 ? cow::make<Tree>(thread, thread, depth - 1) : nullptr),
        right(depth > 0 ? cow::make<Tree>(thread, thread, depth - 1) : nullptr) {}
  [[nodiscard]] int size() const { return left ? 1 + left->size() + right->size() : 1; }

  cow::Field<Tree> left, right;
  using References = cow::References<&Tree::left, &Tree::right>;
};

struct Wide : Link {
  std::array<char, 1000> padding;
  std::array<cow::Field<Leaf>, 3> far;
  cow::Vector<Leaf> leaves;
  cow::Weak<Leaf> weak;
  using References =
      cow::References<&Wide::next, &Wide::leaf, &Wide::far, &Wide::leaves, &Wide::weak>;
};

struct Named {
  Named(std::shared_ptr<int> its_token, bool throws) : token(std::move(its_token)) {
    if (throws) throw std::runtime_error("refused");
  }
  std::string name = "short";  // It points into itself.
  std::shared_ptr<int> token;
  using References = cow::References<>;
};

/// Runs `make` where it leaves no pointer that a later collection's scan of the stack could find.
template <typename Make>
void out_of_sight(cow_heap* heap, cow::Thread& waiting, Make make) {
  waiting.blocking([&] {
    pthread_t other;
    auto body = [&] {
      cow::Thread thread(heap);
      make(thread);
    };
    const auto run = [](void* call) -> void* {
      return (*static_cast<decltype(body)*>(call))(), nullptr;
    };
    pthread_create(&other, nullptr, run, &body);
    pthread_join(other, nullptr);
  });
}

TEST(Cpp, ConstructorsMayAllocate) {
  const cow::Heap heap(kChecking);
  cow::Thread thread(heap);
  EXPECT_EQ(cow::make<Tree>(thread, thread, 9)->size(), 1023);
}

TEST(Cpp, EveryKindOfMemberIsTracedAndUpdated) {
  const cow::Heap heap(kChecking);
  cow::Thread thread(heap);
  const auto root = std::make_unique<cow::Root<Wide>>(heap);
  out_of_sight(heap, thread, [&](cow::Thread& maker) {
    Wide* wide = *root = cow::make<Wide>(maker);
    for (int value = 0; value < 300; ++value) {
      wide->leaves.push_back(maker, cow::make<Leaf>(maker, value));
      wide->far[value % 3] = cow::make<Leaf>(maker, value);
      wide->next = cow::make<Link>(maker, wide->next, cow::make<Leaf>(maker, value));
    }
    wide->weak = cow::make<Leaf>(maker, -1);
  });
  cow_collect(thread, COW_COMPACT);
  const Wide& wide = **root;
  EXPECT_EQ(wide.weak, nullptr);
  EXPECT_EQ(wide.far[2]->value, 299);
  ASSERT_EQ(wide.leaves.size(), 300);
  const Link* link = wide.next;
  for (int value = 299; value >= 0; --value, link = link->next) {
    ASSERT_EQ(wide.leaves[value]->value, value);
    ASSERT_EQ(link->leaf->value, value);
  }
}

TEST(Cpp, AnObjectWithADestructorStaysInPlaceAndIsDestroyedOnlyIfConstructed) {
  const auto token = std::make_shared<int>();
  const cow::Heap heap(kChecking);
  cow::Thread thread(heap);
  const auto root = std::make_unique<cow::Root<Named>>(heap);
  out_of_sight(heap, thread, [&](cow::Thread& maker) {
    *root = cow::make<Named>(maker, token, false);
    (void)cow::make<Named>(maker, token, false);
    EXPECT_THROW((void)cow::make<Named>(maker, token, true), std::runtime_error);
  });
  cow_collect(thread, COW_COMPACT);
  EXPECT_EQ(token.use_count(), 2);
  EXPECT_EQ((*root)->name, "short");
}

TEST(Cpp, EachHeapLearnsAClassOnceUnderItsName) {
  const cow::Heap first;
  const cow::Heap second;
  cow::Thread here(first);
  cow::Thread again(first);
  cow::Thread there(second);
  (void)cow::make<Leaf>(there, 1);
  EXPECT_EQ(here.type<Link>(), again.type<Link>());
  std::array<cow_type_counts, 3> counts{};
  EXPECT_EQ(there.type<Link>(), 2);
  cow_count_objects(there, counts.data(), counts.size());
  EXPECT_THAT(counts[2].name, ::testing::EndsWith("::Link"));
}

TEST(Cpp, FailuresThrow) {
  EXPECT_THROW(cow::Heap({.page_size = 3}), std::runtime_error);
  const cow::Heap heap({.heap_limit = 1 << 20});
  cow::Thread thread(heap);
  EXPECT_THROW((void)cow::Array<double>::make(thread, 1 << 20), std::bad_alloc);
  EXPECT_THROW((void)cow::Array<double>::make(thread, SIZE_MAX / 8 + 2), std::bad_alloc);
  EXPECT_THROW((void)cow::make_with_tail<Leaf>(thread, SIZE_MAX - 1), std::bad_alloc);
}

}  // namespace
