// The analysis's data structures, each against a simple model.

#include <gtest/gtest.h>

#include <random>

#include "tools/analyse/history.h"
#include "tools/analyse/mapping_table.h"
#include "tools/analyse/sites.h"
#include "tools/record/checkup.h"

namespace cowherd::analyse {
namespace {

using preload::Level;

TEST(BlockTable, ForkedCopiesEachMatchAMap) {
  std::mt19937_64 random(1);
  std::vector<std::pair<BlockTable, std::map<uint64_t, uint64_t>>> forks(1);
  for (int step = 0; step < 20'000; ++step) {
    auto& [table, model] = forks[random() % forks.size()];
    const uint64_t address = 64 * (1 + random() % 500);
    if (step % 500 == 499) {
      table.freeze();
      const Range range{address + 10, address + 3000};
      std::map<uint64_t, uint64_t> seen;
      table.for_each_frozen(range, [&](const Block& block) {
        return seen.emplace(block.address, block.size).second;
      });
      auto expected = model;
      std::erase_if(expected, [&](auto block) {
        return (Range{block.first, block.first + block.second} & range).bytes() == 0;
      });
      ASSERT_EQ(seen, expected);
      if (forks.size() < 6) forks.push_back(std::pair(table, model));
    } else if (const std::optional<Block> taken = table.take(address)) {
      ASSERT_EQ(uint64_t{taken->size}, model.at(address));
      model.erase(address);
    } else {
      ASSERT_FALSE(model.contains(address));
      table.insert({.address = address, .size = model[address] = 1 + random() % 64});
    }
  }
}

TEST(MappingTable, MatchesAnArray) {
  std::mt19937_64 random(1);
  MappingTable table;
  std::vector<StackId> model(100);
  for (int step = 0; step < 5000; ++step) {
    const uint64_t start = 1 + random() % 80;
    const Range range{start, start + 1 + random() % 15};
    const StackId stack = random() % 3;
    stack == 0 ? table.erase(range) : table.insert({range, preload::MappingOwner::kProgram, stack});
    std::fill(&model[range.start], &model[range.end], stack);
    std::vector<StackId> seen(100);
    for (const MappingTable::Entry& entry : table.overlapping({0, 100})) {
      std::fill(&seen[entry.range.start], &seen[entry.range.end], entry.stack);
    }
    ASSERT_EQ(seen, model);
  }
}

TEST(HeapProfile, SitesAtThePeakMatchASnapshotTakenThen) {
  std::mt19937_64 random(1);
  HeapProfile profile;
  std::array<int, 8> live{};
  std::array<int, 8> at_peak{};
  for (int step = 0, total = 0, peak = 0; step < 5000; ++step) {
    const StackId stack = random() % live.size();
    const int change = live[stack] > 0 && random() % 2 == 0 ? -10 : 10;
    change > 0 ? profile.allocate({stack, Level::kMalloc}, 10, 1)
               : profile.release({stack, Level::kMalloc}, 10, 1);
    live[stack] += change;
    if ((total += change) > peak) std::tie(peak, at_peak) = std::pair(total, live);
  }
  HeapSites sites;
  profile.add_to(sites);
  ASSERT_EQ(sites.size(), live.size());
  for (const auto& [site, tally] : sites) EXPECT_EQ(tally.peak_bytes.value, at_peak[site.stack]);
}

TEST(ProcessLog, AWeekOfMeasurementsStaysShortAndEven) {
  constexpr uint64_t kWeekMs = uint64_t{7} * 24 * 3600 * 1000;
  ProcessLog log;
  for (uint64_t time = 0; time <= kWeekMs; time += 1000) {
    log.add(Moment{.time_ms = time});
    log.add(Event{.time_ms = time});
  }
  const std::vector<Moment>& timeline = log.process.timeline;
  EXPECT_LE(timeline.size(), 200);
  EXPECT_LE(log.process.events.size(), 200);
  EXPECT_EQ(timeline.back().time_ms, kWeekMs);
  for (size_t index = 1; index < timeline.size(); ++index) {
    EXPECT_LT(timeline[index].time_ms - timeline[index - 1].time_ms, kWeekMs / 20);
  }
}

TEST(Sites, AnArenaAndItsObjectsNeverCountTwice) {
  StackTable stacks;
  uint32_t names = 0;
  const auto stack_of = [&](const char* function) {
    stacks.define_name(++names, preload::SourceLanguage::kRuby, function, "");
    return stacks.intern(std::array{stacks.intern(preload::SourceFrame{names, 1})});
  };
  const Range arena{kPageBytes << 20, (kPageBytes << 20) + 100 * kPageBytes};
  Scan own{.mappings = {{.start = arena.start, .end = arena.end, .name = "[heap]"}}};
  own.present.insert(arena);
  own.exclusive = own.present;
  SizeHistogram sizes;
  Member parent({}, sizes);
  parent.allocate(Level::kMalloc, arena, stack_of("arena"), preload::kSampled);
  parent.allocate(Level::kObject, {arena.start, arena.start + 30 * kPageBytes}, stack_of("object"),
                  preload::kSampled);
  parent.update(own);
  Member child = parent.fork(1);
  parent.update(own);
  child.update(own);

  const std::array<const Member*, 2> family{&parent, &child};
  symbols::Draft draft;
  StackTable::Exporter exporter(stacks, draft);
  describe_peak(explain(find_duplicates(family), family, {}), {}, exporter, draft.capture);
  std::map<std::string, uint64_t> pages;
  for (const Site& site : draft.capture.sites) {
    pages[draft.capture.frames.at(site.stack.at(0)).function] =
        site.copied_bytes.value / kPageBytes;
  }
  EXPECT_EQ(pages, (std::map<std::string, uint64_t>{{"arena", 70}, {"object", 30}}));
}

TEST(Checkup, WarnsOfHugePagesOnlyWhenEveryHeapGetsThem) {
  EXPECT_EQ(check_huge_pages("[always] madvise never\n", true).grade, CheckResult::kLimited);
  EXPECT_EQ(check_huge_pages("always [madvise] never\n", true).grade, CheckResult::kFine);
  EXPECT_EQ(check_huge_pages("", true).text, "never");
}

}  // namespace
}  // namespace cowherd::analyse
