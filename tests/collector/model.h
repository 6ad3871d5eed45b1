// A heap driven at random beside a plain model of what it should hold. Stacks are not scanned, so
// the model knows exactly what is reachable.
#pragma once

#include <cowherd/gc.h>

#include <array>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace cowherd::testing {

class Model {
 public:
  Model(cow_heap_options options, uint64_t seed);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  /// Takes random steps. Returns the first disagreement, or nothing.
  [[nodiscard]] std::string run(size_t steps, bool with_forks);
  [[nodiscard]] cow_stats stats() const { return cow_heap_stats(heap_); }

 private:
  using Id = size_t;  ///< Zero is null.
  enum Kind {
    kMask,
    kArray,
    kMaskAndArray,
    kOutOfLine,
    kNoBarriers,
    kConservative,
    kLeaf,
    kWeak,
    kEphemeron,
    kKinds
  };
  struct Object;
  struct Record {
    Kind kind;
    size_t bytes;
    std::vector<Id> fields;
  };
  struct Held {
    Object* object = nullptr;
    Id id = 0;
  };

  size_t below(size_t limit) { return random_() % limit; }
  void register_types();
  void step(bool with_forks);
  Held allocate(Kind kind);
  void attach(Held held);
  void grow_chain();
  Held pick();
  void store(Held holder, size_t field, Held value);
  void change_pins();
  void collect();
  void fork_and_go_on();
  /// Walks both graphs, and returns how many objects are reachable.
  size_t compare();
  void compare_object(Held held);
  void expect(bool holds, const char* what, Id id);

  cow_heap* heap_;
  cow_thread* thread_;
  std::mt19937_64 random_;
  std::array<cow_type, kKinds> types_{};
  std::array<void*, 48> roots_{};
  std::array<Id, 48> root_ids_{};
  std::map<Id, Object*> pins_;
  std::vector<Record> records_{1};
  std::string failure_;
};

}  // namespace cowherd::testing
