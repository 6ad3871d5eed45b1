// Heaps of awkward shapes. Each returns a checksum that is the same on any collector.
#pragma once

#include <vector>

#include "benchmarks/collector/workloads.h"

namespace cowherd::benchmarks {

/// Three lists of ten million cells, one after another.
template <typename Gc>
struct LongLists {
  [[gnu::noinline]] static uint64_t once(Gc& gc) {
    Cell<Gc>* list = nullptr;
    for (uint64_t value = 0; value < 10'000'000; ++value) {
      list = gc.template make<Cell<Gc>>(0, list, value);
    }
    uint64_t sum = 0;
    for (; list != nullptr; list = list->next) sum += list->value;
    return sum;
  }
  static uint64_t run(Gc& gc) {
    gc.template declare<Cell<Gc>>();
    return once(gc) + once(gc) + once(gc);
  }
};

/// Ten million references, filled in order and then replaced at random.
template <typename Gc>
struct HugeArray {
  static uint64_t run(Gc& gc) {
    constexpr size_t kSize = 10'000'000;
    gc.template declare<Cell<Gc>>();
    auto* array = gc.template array<Cell<Gc>>(kSize);
    Random random;
    for (uint64_t turn = 0; turn < 2 * kSize; ++turn) {
      Cell<Gc>* cell = gc.template make<Cell<Gc>>(0, nullptr, turn);
      gc.write(array, Gc::at(array, turn < kSize ? turn : random.below(kSize)), cell);
    }
    uint64_t sum = 0;
    for (size_t index = 0; index < kSize; index += 100) sum += Gc::at(array, index)->value;
    return sum;
  }
};

/// Buffers of 8 KiB to 2 MiB that are filled, of which the last 32 are kept.
template <typename Gc>
struct LargeBuffers {
  static uint64_t run(Gc& gc) {
    std::array<char* volatile, 32> kept{};
    Random random;
    uint64_t sum = 0;
    for (size_t turn = 0; turn < 20'000; ++turn) {
      const size_t bytes = (8192 + random.below(8192)) << random.below(8);
      char* volatile& place = kept[turn % kept.size()];
      if (place != nullptr) sum += place[100];
      place =
          static_cast<char*>(std::memset(gc.buffer(bytes), static_cast<int>(turn % 100), bytes));
    }
    return sum;
  }
};

/// A thousand types, of a size each, used at random. One object in sixteen stays a while.
template <typename Gc>
struct ManyTypes {
  static uint64_t run(Gc& gc) {
    constexpr size_t kKept = 200'000;
    std::vector<cow_type> types(1000);
    for (cow_type& type : types) type = gc.template new_type<Cell<Gc>>();
    auto* kept = gc.template array<Cell<Gc>>(kKept);
    Random random;
    for (uint64_t turn = 0; turn < 20'000'000; ++turn) {
      const size_t which = random.below(types.size());
      auto* cell = new (gc.allocate(types[which], 16 + which % 15 * 8)) Cell<Gc>{nullptr, turn};
      if (turn % 16 == 0) gc.write(kept, Gc::at(kept, turn / 16 % kKept), cell);
    }
    return Gc::at(kept, 0)->value;
  }
};

template <typename Gc>
struct ManyFinalizers {
  struct Resource {
    uint64_t* closed;
    ~Resource() { ++*closed; }
    static constexpr int kReferences = 0;
    using References = cow::References<>;
  };
  static uint64_t run(Gc& gc) {
    constexpr size_t kResources = 5'000'000;
    static uint64_t closed = 0;
    gc.template declare<Resource>();
    for (size_t each = 0; each < kResources; ++each) (void)gc.template make<Resource>(0, &closed);
    return closed > kResources * 8 / 10;
  }
};

/// A top-down splay tree of 100,000 keys, each with a small tree as its value. Every turn inserts
/// a key and removes the oldest.
template <typename Gc>
class Splay {
  struct Node {
    typename Gc::template Ref<Node> left, right;
    typename Gc::template Ref<Pair<Gc>> value;
    uint64_t key;
    static constexpr int kReferences = 3;
    using References = cow::References<&Node::left, &Node::right, &Node::value>;
  };

 public:
  static uint64_t run(Gc& gc) {
    constexpr uint64_t kKeys = 100'000;
    constexpr uint64_t kScramble = 0x9e3779b97f4a7c15;
    gc.template declare<Node>();
    gc.template declare<Pair<Gc>>();
    Splay tree(gc);
    for (uint64_t turn = 1; turn < 6 * kKeys; ++turn) {
      tree.insert(turn * kScramble);
      if (turn > kKeys) tree.remove((turn - kKeys) * kScramble);
    }
    return tree.root_->key + count_nodes<Gc>(tree.root_->value);
  }

 private:
  explicit Splay(Gc& gc) : gc_(gc), header_(node(0)), root_(node(0)) {}

  Node* node(uint64_t key) {
    return gc_.template make<Node>(0, nullptr, nullptr, tree_from_leaves(gc_, 3, 16), key);
  }
  static Node* child(Node* parent, bool right) { return right ? parent->right : parent->left; }
  void set(Node* parent, bool right, Node* value) {
    gc_.write(parent, right ? parent->right : parent->left, value);
  }

  Node* splay(Node* top, uint64_t key) {
    std::array<Node*, 2> ends{header_, header_};
    while (key != top->key) {
      const bool right = key > top->key;
      Node* next = child(top, right);
      if (next != nullptr && key != next->key && (key > next->key) == right) {
        set(top, right, child(next, !right));
        set(next, !right, top);
        top = next;
        next = child(top, right);
      }
      if (next == nullptr) break;
      set(ends[right], right, top);
      ends[right] = std::exchange(top, next);
    }
    for (const bool right : {false, true}) set(ends[right], right, child(top, !right));
    for (const bool right : {false, true}) set(top, !right, child(header_, right));
    return top;
  }

  void insert(uint64_t key) {
    Node* old = splay(root_, key);
    const bool right = key > old->key;
    root_ = node(key);
    set(root_, !right, old);
    set(root_, right, child(old, right));
    set(old, right, nullptr);
  }

  void remove(uint64_t key) {
    Node* gone = splay(root_, key);
    root_ = splay(gone->left, key);
    set(root_, true, gone->right);
  }

  Gc& gc_;
  Node* header_;
  Node* root_;
};

}  // namespace cowherd::benchmarks
