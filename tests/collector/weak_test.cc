// Weak references, weak-keyed tables, identities and finalizers.
#include <set>

#include "tests/collector/test_heap.h"

namespace cowherd::testing {
namespace {

cow_weak_table* table_at(const TestHeap& gc) { return static_cast<cow_weak_table*>(gc.roots[7]); }

TEST(Weak, FollowsItsTargetAndIsClearedWhenThatDies) {
  TestHeap gc({.move_all = COW_ON});
  gc.prepend(1);
  gc.roots[1] = cow_weak_new(gc.thread, gc.root());
  gc.collect();
  EXPECT_EQ(cow_weak_get(static_cast<cow_weak*>(gc.roots[1])), gc.root());
  gc.roots[0] = nullptr;
  gc.collect(COW_MINOR);
  EXPECT_EQ(cow_weak_get(static_cast<cow_weak*>(gc.roots[1])), nullptr);
}

TEST(WeakTable, FindsMovedKeysAndDropsDeadOnesThoughTheirValuesReferToThem) {
  TestHeap gc({.nursery_size = 64 << 10, .move_all = COW_ON});
  gc.roots[7] = cow_weak_table_new(gc.thread);
  for (uint64_t value = 0; value < 10'000; ++value) {
    gc.prepend(1);
    gc.root()->value = value;
    Node* entry = gc.node(value);
    entry->other = gc.root();
    ASSERT_TRUE(cow_weak_table_put(gc.thread, table_at(gc), gc.root(), entry));
  }
  gc.thin_out(10);
  gc.collect();
  EXPECT_EQ(cow_weak_table_count(gc.thread, table_at(gc)), 1000);
  for (const Node* key = gc.root(); key != nullptr; key = key->next) {
    ASSERT_EQ(static_cast<Node*>(cow_weak_table_get(gc.thread, table_at(gc), key))->value,
              key->value);
  }
  cow_weak_table_remove(gc.thread, table_at(gc), gc.root());
  EXPECT_EQ(cow_weak_table_get(gc.thread, table_at(gc), gc.root()), nullptr);
}

TEST(WeakTable, KeepsALongChainInWhichEachValueIsTheNextKey) {
  constexpr size_t kLength = 200'000 / kShrink;
  TestHeap gc;
  gc.roots[7] = cow_weak_table_new(gc.thread);
  gc.roots[0] = gc.roots[1] = gc.node();
  for (size_t each = 0; each < kLength; ++each) {
    gc.roots[2] = gc.node();
    cow_weak_table_put(gc.thread, table_at(gc), gc.roots[1], gc.roots[2]);
    gc.roots[1] = std::exchange(gc.roots[2], nullptr);
  }
  gc.roots[1] = nullptr;
  gc.collect();
  EXPECT_EQ(cow_weak_table_count(gc.thread, table_at(gc)), kLength);
  gc.roots[0] = nullptr;
  gc.collect();
  EXPECT_EQ(cow_weak_table_count(gc.thread, table_at(gc)), 0);
}

TEST(Identity, SurvivesMovesAndIsNeverGivenTwice) {
  TestHeap gc({.move_all = COW_ON});
  std::set<uint64_t> seen;
  for (int round = 0; round < 100; ++round) {
    const void* before = gc.roots[0] = gc.node();
    const uint64_t identity = cow_identity(gc.thread, gc.root());
    EXPECT_TRUE(seen.insert(identity).second);
    gc.collect();
    ASSERT_NE(gc.root(), before);
    EXPECT_EQ(cow_identity(gc.thread, gc.root()), identity);
  }
}

TEST(Finalizers, RunOnceForEachObjectAndForTheSurvivorsWhenTheHeapEnds) {
  static std::vector<int> calls(100'000);
  static const TestHeap* current;
  {
    TestHeap gc({.nursery_size = 64 << 10, .move_all = COW_ON});
    current = &gc;
    const auto finalize = [](void* object) {
      ++calls[static_cast<Node*>(object)->value];
      current->node();  // A finalizer may allocate.
    };
    const cow_type type = gc.add_type({.name = "File", .reference_mask = 1, .finalize = finalize});
    for (size_t each = 0; each < calls.size(); ++each) {
      auto* file = static_cast<Node*>(cow_alloc(gc.thread, type, sizeof(Node)));
      file->value = each;
      if (each % 10 == 0) file->next = static_cast<Node*>(std::exchange(gc.roots[0], file));
    }
    gc.collect();
    for (size_t each = 0; each < calls.size(); ++each) ASSERT_EQ(calls[each], each % 10 != 0);
  }
  EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), calls.size());
}

TEST(Finalizers, RunOnceAtTheHeapsEndThoughTheyCollect) {
  static int calls;
  static const TestHeap* current;
  {
    const TestHeap gc;
    current = &gc;
    const auto finalize = [](void*) { ++calls, current->collect(); };
    cow_alloc(gc.thread, gc.add_type({.name = "File", .finalize = finalize}), 8);
  }
  EXPECT_EQ(calls, 1);
}

TEST(Finalizers, OfOneObjectRunAfterItsDeath) {
  TestHeap gc({.move_all = COW_ON});
  int calls = 0;
  const auto count = [](void* data) { ++*static_cast<int*>(data); };
  gc.prepend(1);
  ASSERT_TRUE(cow_finalizer_add(gc.thread, gc.root(), count, &calls));
  ASSERT_TRUE(cow_finalizer_add(gc.thread, gc.root(), count, &calls));
  gc.collect(COW_MAJOR, 4);
  EXPECT_EQ(calls, 0);
  gc.roots[0] = nullptr;
  gc.collect();
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace cowherd::testing
