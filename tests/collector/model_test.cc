// The collector against a plain model of reachability, under each setting that changes its course.
#include "tests/collector/model.h"

#include "tests/collector/test_heap.h"

namespace cowherd::testing {
namespace {

struct Variant {
  const char* name;
  void (*set)(cow_heap_options&);
  size_t steps = 30'000;
};

const Variant kVariants[] = {
    {"Defaults", [](cow_heap_options& o) { o = {}; }},
    {"Pages4k", [](cow_heap_options& o) { o.page_size = 4 << 10; }},
    {"Pages64k", [](cow_heap_options& o) { o.page_size = 64 << 10; }},
    {"Pages1M", [](cow_heap_options& o) { o.page_size = 1 << 20; }},
    {"PagesFromMalloc", [](cow_heap_options& o) { o.page_source = COW_SOURCE_MALLOC; }},
    {"FourMarkers", [](cow_heap_options& o) { o.markers = 4; }},
    {"NoGenerations", [](cow_heap_options& o) { o.generational = COW_OFF; }},
    {"Immediate", [](cow_heap_options& o) { o.incremental = o.lazy_sweep = COW_OFF; }},
    {"CompactingByItself", [](cow_heap_options& o) { o.compact_threshold = 0.05; }},
    {"MovingEverything", [](cow_heap_options& o) { o.move_all = COW_ON; }},
    {"Stressed", [](cow_heap_options& o) { o.stress = 3; }, 5000},
    {"Verified", [](cow_heap_options& o) { o.verify = o.move_all = COW_ON; }, 5000},
};

class RandomProgram : public ::testing::TestWithParam<Variant> {};

// COWHERD_MODEL_SEEDS=1000 makes a soak test of it.
TEST_P(RandomProgram, KeepsExactlyWhatIsReachable) {
  const char* wanted = getenv("COWHERD_MODEL_SEEDS");
  const uint64_t seeds = wanted != nullptr ? std::stoull(wanted) : kShrink == 1 ? 3 : 1;
  cow_heap_options options{};
  options.nursery_size = options.initial_size = options.growth_step = 64 << 10;
  GetParam().set(options);
  if (!kChildrenMayStartThreads && options.markers == 0) options.markers = 1;
  const bool with_forks = kChildrenMayStartThreads || options.markers == 1;
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    Model model(options, seed);
    ASSERT_EQ(model.run(GetParam().steps / (kShrink == 1 ? 1 : 3), with_forks), "")
        << "seed " << seed;
    EXPECT_GT(model.stats().total_freed_objects, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Settings, RandomProgram, ::testing::ValuesIn(kVariants),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace cowherd::testing
