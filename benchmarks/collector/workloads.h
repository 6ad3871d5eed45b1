// GCBench, binary-trees and a server. Each returns a checksum that is the same on any collector.
#pragma once

#include <cowherd/gc.hpp>
#include <cstring>

namespace cowherd::benchmarks {

class Random {
 public:
  explicit Random(uint64_t seed = 1) : state_(seed) {}
  size_t below(size_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 32) * limit >> 32;
  }

 private:
  uint64_t state_;
};

template <typename Gc>
struct Pair {
  typename Gc::template Ref<Pair> left, right;
  static constexpr int kReferences = 2;
  using References = cow::References<&Pair::left, &Pair::right>;
};

template <typename Gc>
struct Cell {
  typename Gc::template Ref<Cell> next;
  uint64_t value;
  static constexpr int kReferences = 1;
  using References = cow::References<&Cell::next>;
};

template <typename Gc>
Pair<Gc>* tree_from_leaves(Gc& gc, int depth, size_t tail_bytes) {
  if (depth == 0) return gc.template make<Pair<Gc>>(tail_bytes, nullptr, nullptr);
  Pair<Gc>* left = tree_from_leaves(gc, depth - 1, tail_bytes);
  Pair<Gc>* right = tree_from_leaves(gc, depth - 1, tail_bytes);
  return gc.template make<Pair<Gc>>(tail_bytes, left, right);
}

template <typename Gc>
uint64_t count_nodes(const Pair<Gc>* tree) {
  return tree->left == nullptr ? 1 : 1 + count_nodes<Gc>(tree->left) + count_nodes<Gc>(tree->right);
}

/// Where a heap that counts must let go. Returns 1, for a checksum.
template <typename Gc>
uint64_t drop(Gc& gc, const void* object) {
  if constexpr (requires { gc.drop(object); }) gc.drop(object);
  return object != nullptr;
}

/// Ellis and Kovac's benchmark, three times over: trees built both ways beside long-lived data.
template <typename Gc>
class GcBench {
 public:
  static uint64_t run(Gc& gc) {
    gc.template declare<Pair<Gc>>();
    return once(gc) + once(gc) + once(gc);
  }

 private:
  static constexpr size_t kTwoInts = 8;

  static Pair<Gc>* leaf(Gc& gc) { return gc.template make<Pair<Gc>>(kTwoInts, nullptr, nullptr); }

  static Pair<Gc>* populate(Gc& gc, int depth, Pair<Gc>* node) {
    if (depth == 0) return node;
    gc.write(node, node->left, leaf(gc));
    gc.write(node, node->right, leaf(gc));
    populate(gc, depth - 1, node->left);
    populate(gc, depth - 1, node->right);
    return node;
  }

  [[gnu::noinline]] static uint64_t once(Gc& gc) {
    constexpr int kStretchDepth = 18;
    constexpr int kKeptDepth = 16;
    constexpr size_t kNumbers = 500'000;
    uint64_t sum = drop(gc, tree_from_leaves(gc, kStretchDepth, kTwoInts));
    const Pair<Gc>* kept = populate(gc, kKeptDepth, leaf(gc));
    auto* numbers = reinterpret_cast<double*>(gc.buffer(kNumbers * sizeof(double)));
    for (size_t index = 0; index < kNumbers / 2; ++index) numbers[index] = 1.0 / (index + 1.0);
    for (int depth = 4; depth <= kKeptDepth; depth += 2) {
      const int trees = 2 * ((2 << kStretchDepth) - 1) / ((2 << depth) - 1);
      for (int each = 0; each < trees; ++each) sum += drop(gc, populate(gc, depth, leaf(gc)));
      for (int each = 0; each < trees; ++each) {
        sum += drop(gc, tree_from_leaves(gc, depth, kTwoInts));
      }
    }
    sum += count_nodes<Gc>(kept) + (numbers[1023] == 1.0 / 1024);
    return sum + drop(gc, kept) + drop(gc, numbers);
  }
};

/// The Benchmarks Game's, at depth 18.
template <typename Gc>
struct BinaryTrees {
  static uint64_t check(Gc& gc, const Pair<Gc>* tree) {
    const uint64_t nodes = count_nodes<Gc>(tree);
    drop(gc, tree);
    return nodes;
  }

  static uint64_t run(Gc& gc) {
    constexpr int kDepth = 18;
    gc.template declare<Pair<Gc>>();
    uint64_t sum = check(gc, tree_from_leaves(gc, kDepth + 1, 0));
    const Pair<Gc>* kept = tree_from_leaves(gc, kDepth, 0);
    for (int depth = 4; depth <= kDepth; depth += 4) {
      for (int each = 0; each < 1 << (kDepth - depth + 4); ++each) {
        sum += check(gc, tree_from_leaves(gc, depth, 0));
      }
    }
    return sum + count_nodes<Gc>(kept);
  }
};

/// A table of entries of 1.1 KB. A request reads an entry and makes a list of 24 objects of 16 to
/// 640 bytes; one request in four also replaces an entry.
template <typename Gc>
class Server {
 public:
  static constexpr size_t kEntriesIn200MB = 181'000;
  static constexpr size_t kRequests = 500'000;

  Server(Gc& gc, size_t entries) : gc_(gc), entries_(entries) {
    table_ = gc.template array<Cell<Gc>>(entries);
  }

  void fill(size_t index) {
    Cell<Gc>* entry = gc_.template make<Cell<Gc>>(96, list(3), index);
    gc_.write(table_, Gc::at(table_, index), entry);
  }

  uint64_t request() {
    uint64_t sum = 0;
    Cell<Gc>* scratch = list(24);
    for (const Cell<Gc>* each : {scratch, get(random_.below(entries_))}) {
      for (; each != nullptr; each = each->next) sum += each->value;
    }
    drop(gc_, scratch);
    if (random_.below(4) == 0) fill(random_.below(entries_));
    return sum;
  }

  /// Objects of the sizes that entries have.
  Cell<Gc>* list(int length) {
    Cell<Gc>* first = nullptr;
    while (length-- > 0) {
      const size_t tail_bytes = random_.below(640 - sizeof(Cell<Gc>) + 1);
      first = gc_.template make<Cell<Gc>>(tail_bytes, first, tail_bytes);
    }
    return first;
  }

  static uint64_t run(Gc& gc) {
    gc.template declare<Cell<Gc>>();
    Server server(gc, kEntriesIn200MB);
    for (size_t index = 0; index < kEntriesIn200MB; ++index) server.fill(index);
    uint64_t sum = 0;
    for (size_t each = 0; each < kRequests; ++each) sum += server.request();
    return sum;
  }

 private:
  Cell<Gc>* get(size_t index) { return Gc::at(table_, index); }

  Gc& gc_;
  size_t entries_;
  typename Gc::template Array<Cell<Gc>>* table_;
  Random random_;
};

}  // namespace cowherd::benchmarks
