#include "tools/analyse/causes.h"

#include <numeric>

namespace cowherd::analyse {
namespace {

struct Judged {
  const Member* holder;
  Verdict verdict;
  bool by_parent;
  bool is_original = false;
};

Verdict birth_of(const Version& version, PageNumber page) {
  const SavedPage* saved = version.eldest->baseline().saved(page);
  return saved != nullptr ? saved->birth : Verdict{};
}

/// A verdict for each version of a page but the one that stands for the original.
std::vector<Judged> judge_copies(const Duplicates::Selected& selected) {
  const auto number_of = [](const Version& version) { return version.lineage.version; };
  const ForkId oldest = number_of(std::ranges::min(selected.versions, {}, number_of));
  std::vector<Judged> judged;
  for (const Version& version : selected.versions) {
    const Member* holder = version.eldest;
    const bool is_later = number_of(version) != oldest;
    if (!version.exclusive) {
      // Only a parent's write, between two of its forks, makes a later version that is shared.
      judged.push_back({holder, birth_of(version, selected.page), true, !is_later});
      continue;
    }
    Verdict verdict = holder->judge(selected.page);
    if (is_later && verdict.changed_bytes == 0 &&
        std::ranges::count(selected.versions, number_of(version), number_of) == 1) {
      verdict = birth_of(version, selected.page);
    }
    const bool by_parent = holder == selected.versions[0].eldest && holder->has_forked();
    judged.push_back({holder, std::move(verdict), by_parent});
  }
  // If no version is still shared, the original is the one with the least to show.
  const auto innocence = [](const Judged& one) {
    return std::tuple(one.is_original, one.verdict.cause, one.verdict.changed_bytes == 0,
                      ~one.holder->faults);
  };
  judged.erase(std::ranges::max_element(judged, {}, innocence));
  return judged;
}

void weigh(Evidence& evidence, Cause cause, double bytes, double changed) {
  evidence.by_cause[static_cast<size_t>(cause)] += bytes;
  evidence.written += changed > 0 ? bytes : 0;
  evidence.changed += changed;
}

void count_writers(Members family, Peak& peak) {
  PageSet duplicated;
  for (const Duplicates::Share& share : peak.shares) {
    for (const auto& [number, pages] : share.pages.chunks) duplicated.chunks[number] |= pages;
  }
  for (const Member* member : family) {
    for (const auto& [page, stack] : member->writers()) {
      if (duplicated.contains(page)) ++peak.faults_by_writer[stack];
    }
  }
}

}  // namespace

double Evidence::total() const { return std::accumulate(by_cause.begin(), by_cause.end(), 0.0); }

Causes Evidence::split(uint64_t bytes) const {
  Causes causes;
  double so_far = 0;
  uint64_t given = 0;
  const double all = total();
  for (size_t index = 0; index < by_cause.size() && all > 0; ++index) {
    so_far += by_cause[index];
    causes.bytes[index] = std::llround(so_far / all * static_cast<double>(bytes)) - given;
    given += causes.bytes[index];
  }
  causes[Cause::kUnknown] += bytes - given;
  return causes;
}

Peak explain(Duplicates duplicates, Members family, Sampling sampling) {
  Peak peak{.bytes = duplicates.bytes, .shares = std::move(duplicates.shares)};
  const auto page_bytes = static_cast<double>(kPageBytes);
  for (const Duplicates::Selected& selected : duplicates.selected) {
    for (const Judged& copy : judge_copies(selected)) {
      const Verdict& verdict = copy.verdict;
      weigh(peak.family, verdict.cause, page_bytes, verdict.changed_bytes);
      if (verdict.cause == Cause::kUnknown) continue;
      (copy.by_parent ? peak.parent_wrote : peak.children_wrote) += page_bytes;
      const Region region = copy.holder->latest_fork().region_at(selected.page * kPageBytes);
      weigh(peak.by_owner[region.owner], verdict.cause, page_bytes, verdict.changed_bytes);
      for (const Verdict::Witness& block : verdict.witnesses) {
        const double weight = 1 / sampling.chance_when_selected(block.block_size);
        weigh(peak.by_owner[Owner::of(block.site)], verdict.cause, weight * block.bytes,
              weight * block.changed_bytes);
      }
    }
  }
  count_writers(family, peak);
  return peak;
}

}  // namespace cowherd::analyse
