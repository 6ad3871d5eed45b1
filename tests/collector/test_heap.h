// A heap with a few plain types. Unless asked, it scans no stack, so that what dies is certain.
#pragma once

#include <cowherd/gc.h>
#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace cowherd::testing {

struct Node {
  Node* next;
  void* other;
  uint64_t value;
};

class TestHeap {
 public:
  explicit TestHeap(cow_heap_options options = {}) {
    if (options.scan_stacks == COW_DEFAULT) options.scan_stacks = COW_OFF;
    heap = cow_heap_create(&options);
    thread = cow_thread_attach(heap);
    node_type = add_type({.name = "Node", .reference_mask = 0b11});
    array_type = add_type({.name = "Array", .references_from = COW_FROM_START});
    bytes_type = add_type({.name = "Bytes"});
    cow_roots_add(heap, roots.data(), roots.size());
  }
  TestHeap(const TestHeap&) = delete;
  TestHeap& operator=(const TestHeap&) = delete;
  ~TestHeap() { cow_heap_destroy(heap); }

  [[nodiscard]] cow_type add_type(const cow_type_info& info) const {
    return cow_type_register(heap, &info);
  }
  Node* node(uint64_t value = 0) const {
    auto* made = static_cast<Node*>(cow_alloc(thread, node_type, sizeof(Node)));
    if (made != nullptr) made->value = value;
    return made;
  }
  [[nodiscard]] void** array(size_t size) const {
    return static_cast<void**>(cow_alloc(thread, array_type, size * sizeof(void*)));
  }
  [[nodiscard]] Node* root(size_t index = 0) const { return static_cast<Node*>(roots[index]); }
  void link(Node* from, Node* to) const {
    cow_write(thread, from, reinterpret_cast<void**>(&from->next), to);
  }

  /// Puts nodes with the values 1 to `count` in front of the list at a root. False when out of
  /// memory.
  bool prepend(size_t count, size_t index = 0) {
    for (size_t value = 1; value <= count; ++value) {
      Node* made = node(value);
      if (made == nullptr) return false;
      made->next = root(index);
      roots[index] = made;
    }
    return true;
  }
  /// Unlinks all but every `nth` node of the first root's list.
  void thin_out(size_t nth) const {
    for (Node* kept = root(); kept != nullptr; kept = kept->next) {
      Node* next = kept;
      for (size_t hop = 0; hop < nth && next != nullptr; ++hop) next = next->next;
      link(kept, next);
    }
  }
  void make_garbage(size_t bytes) const {
    for (size_t each = 0; each < bytes / sizeof(Node); ++each) node();
  }

  void collect(cow_collection collection = COW_MAJOR, int times = 1) const {
    while (times-- > 0) cow_collect(thread, collection);
  }
  [[nodiscard]] cow_stats stats() const { return cow_heap_stats(heap); }
  /// All zero for a freed object.
  [[nodiscard]] cow_object_info inspect(const void* object) const {
    cow_object_info info{};
    cow_object_inspect(thread, object, &info);
    return info;
  }
  [[nodiscard]] bool alive(const void* object) const { return inspect(object).start != nullptr; }

  cow_heap* heap;
  cow_thread* thread;
  cow_type node_type;
  cow_type array_type;
  cow_type bytes_type;
  std::array<void*, 8> roots{};
};

inline uint64_t sum_of(const Node* list) {
  uint64_t sum = 0;
  for (; list != nullptr; list = list->next) sum += list->value;
  return sum;
}

constexpr uint64_t sum_up_to(uint64_t count) { return count * (count + 1) / 2; }

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(COWHERD_EMULATED)
/// Slow builds look for faults, which do not depend on size. Release builds check the figures.
inline constexpr size_t kShrink = 10;
#else
inline constexpr size_t kShrink = 1;
#endif

#if defined(__SANITIZE_THREAD__) || defined(COWHERD_EMULATED)
/// ThreadSanitizer and qemu-user let no child of a process with threads start one.
inline constexpr bool kChildrenMayStartThreads = false;
#else
inline constexpr bool kChildrenMayStartThreads = true;
#endif

}  // namespace cowherd::testing
