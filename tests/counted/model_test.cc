// One random program, run on the counted heap, on the tracing collector and on a plain graph. All
// three must agree on what is reachable, and each count must equal the references in the graph.
#include <cowherd/counted.h>
#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>

#include "tests/support/subprocess.h"

namespace cowherd::testing {
namespace {

using Id = size_t;  ///< Zero is null.
enum Kind { kMask, kArray, kOutOfLine, kLeaf, kKinds };

/// Followed by its fields, unless they are in malloc's memory.
struct Object {
  Id id;
  size_t count;
  void** fields;
  bool* dead;
};

class Model {
 public:
  explicit Model(uint64_t seed) : random_(seed) {
    cow_heap_options options{};
    options.scan_stacks = COW_OFF;
    heap_ = cow_heap_create(&options);
    thread_ = cow_thread_attach(heap_);
    cow_roots_add(heap_, traced_roots_.data(), kRoots);
    std::array<cow_type_info, kKinds> infos{};
    infos[kMask].reference_mask = 0b1110000;
    infos[kArray].references_from = sizeof(Object);
    infos[kOutOfLine].trace = [](void* object, cow_visitor* visitor) {
      const auto& self = *static_cast<Object*>(object);
      for (size_t index = 0; index < self.count; ++index) cow_visit(visitor, self.fields + index);
    };
    for (size_t kind = 0; kind < kKinds; ++kind) {
      infos[kind].immovable = true;
      infos[kind].finalize = [](void* object) {
        EXPECT_FALSE(std::exchange(*static_cast<Object*>(object)->dead, true));
      };
      counted_types_[kind] = cow_counted_type_register(&infos[kind]);
      traced_types_[kind] = cow_type_register(heap_, &infos[kind]);
    }
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() {
    for (size_t root = 0; root < kRoots; ++root) set_root(root, 0);
    cow_counted_collect();
    for (const Record& record : records_) cow_counted_weak_free(record.weak);
    cow_heap_destroy(heap_);
  }

  void run(size_t steps, bool with_forks) {
    while (steps-- > 0 && !::testing::Test::HasFailure()) {
      const size_t dice = below(5000);
      if (dice < 2400) {
        allocate();
      } else if (dice < 4900) {
        store(pick(), below(8) == 0 ? 0 : pick());
      } else if (dice < 4985) {
        set_root(below(kRoots), pick());
      } else if (dice < 4999) {
        dice % 2 == 0 ? compare_counts() : collect_and_compare();
      } else if (with_forks) {
        const Outcome child = run_in_child([&] {
          run(1000, false);
          collect_and_compare();
          return int{::testing::Test::HasFailure()};
        });
        ASSERT_EQ(child.status, 0) << child.out << child.err;
      }
    }
  }

 private:
  static constexpr size_t kRoots = 48;

  struct Twin {
    Object* object = nullptr;
    bool dead = false;
    std::vector<void*> out_of_line;
  };
  struct Record {
    Twin counted;
    Twin traced;
    cow_counted_weak* weak = nullptr;
    std::vector<Id> fields;
  };

  size_t below(size_t limit) { return random_() % limit; }

  void allocate() {
    const auto kind = static_cast<Kind>(below(kKinds));
    const size_t scale = below(200) == 0 ? 12'000 : below(8) == 0 ? 200 : 6;
    const size_t count = kind == kLeaf ? 0 : kind == kMask ? 3 : 1 + below(scale);
    const size_t bytes = sizeof(Object) + (kind == kLeaf ? below(8 * scale) : 8 * count);
    const Id holder = pick();
    const Id id = records_.size();
    Record& record = records_.emplace_back();
    record.fields.resize(count);
    const auto set_up = [&](Twin& twin, void* memory) {
      ASSERT_EQ(std::count(static_cast<char*>(memory), static_cast<char*>(memory) + bytes, 0),
                bytes);
      twin.object = static_cast<Object*>(memory);
      if (kind == kOutOfLine) twin.out_of_line.resize(count);
      void** fields =
          kind == kOutOfLine ? twin.out_of_line.data() : reinterpret_cast<void**>(twin.object + 1);
      *twin.object = {id, count, fields, &twin.dead};
    };
    set_up(record.counted, cow_counted_alloc(counted_types_[kind], bytes));
    set_up(record.traced, cow_alloc(thread_, traced_types_[kind], bytes));
    if (below(5) == 0) record.weak = cow_counted_weak_new(record.counted.object);
    store(id, below(2) == 0 ? holder : pick());
    holder != 0 && below(50) != 0 ? store(holder, id) : set_root(below(kRoots), id);
    cow_release(record.counted.object);
  }

  /// Some way along a random path from a root.
  Id pick() {
    Id id = roots_[below(kRoots)];
    for (size_t hops = below(12); hops > 0 && !records_[id].fields.empty(); --hops) {
      if (const Id next = records_[id].fields[below(records_[id].fields.size())]) id = next;
    }
    return id;
  }

  void store(Id holder, Id value) {
    Record& record = records_[holder];
    if (record.fields.empty()) return;
    const size_t field = below(record.fields.size());
    record.fields[field] = value;
    cow_write(thread_, record.traced.object, record.traced.object->fields + field,
              records_[value].traced.object);
    cow_assign(record.counted.object->fields + field, records_[value].counted.object);
  }

  void set_root(size_t root, Id id) {
    roots_[root] = id;
    traced_roots_[root] = records_[id].traced.object;
    cow_assign(&counted_roots_[root], records_[id].counted.object);
  }

  /// An object is dead exactly when nothing refers to it, not even garbage.
  void compare_counts() {
    std::vector<size_t> references(records_.size());
    for (const Id id : roots_) ++references[id];
    for (const Record& record : records_) {
      if (record.counted.dead) continue;
      for (size_t field = 0; field < record.fields.size(); ++field) {
        ++references[record.fields[field]];
        ASSERT_EQ(record.counted.object->fields[field],
                  records_[record.fields[field]].counted.object);
      }
    }
    for (Id id = 1; id < records_.size(); ++id) {
      const Twin& twin = records_[id].counted;
      ASSERT_EQ(twin.dead, references[id] == 0) << id;
      if (records_[id].weak != nullptr) {
        void* locked = cow_counted_weak_lock(records_[id].weak);
        ASSERT_EQ(locked, twin.dead ? nullptr : twin.object) << id;
        cow_release(locked);
      }
      if (twin.dead) continue;
      ASSERT_EQ(twin.object->id, id);
      ASSERT_EQ(cow_reference_count(twin.object), references[id]) << id;
    }
  }

  void collect_and_compare() {
    cow_counted_collect();
    cow_collect(thread_, COW_MAJOR);
    std::vector<bool> reachable(records_.size());
    for (std::vector<Id> queue(roots_.begin(), roots_.end()); !queue.empty();) {
      const Id id = queue.back();
      queue.pop_back();
      if (reachable[id]) continue;
      reachable[id] = true;
      queue.insert(queue.end(), records_[id].fields.begin(), records_[id].fields.end());
    }
    for (Id id = 1; id < records_.size(); ++id) {
      ASSERT_EQ(records_[id].counted.dead, !reachable[id]) << id;
      ASSERT_EQ(records_[id].traced.dead, !reachable[id]) << id;
    }
    compare_counts();
  }

  std::mt19937_64 random_;
  cow_heap* heap_;
  cow_thread* thread_;
  std::array<cow_type, kKinds> counted_types_{};
  std::array<cow_type, kKinds> traced_types_{};
  std::array<Id, kRoots> roots_{};
  std::array<void*, kRoots> counted_roots_{};
  std::array<void*, kRoots> traced_roots_{};
  std::deque<Record> records_{1};
};

class CountedModel : public ::testing::TestWithParam<const char*> {};

// COWHERD_MODEL_SEEDS=1000 makes a soak test of it.
TEST_P(CountedModel, KeepsExactlyWhatTheCollectorKeeps) {
  setenv("COWHERD_GC_PAGE_SIZE", GetParam(), 1);
  const char* wanted = getenv("COWHERD_MODEL_SEEDS");
  for (uint64_t seed = 1; seed <= (wanted != nullptr ? std::stoull(wanted) : 2); ++seed) {
    Model(seed).run(12'000, true);
    ASSERT_EQ(cow_counted_heap_stats().live_objects, 0) << "seed " << seed;
  }
  EXPECT_GT(cow_counted_heap_stats().collected_objects, 100);
}

INSTANTIATE_TEST_SUITE_P(Pages, CountedModel, ::testing::Values("4k", "32k", "1M"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace cowherd::testing
