#include "allocator/retention.h"

#include <ctime>

namespace cowherd {
namespace {

constexpr size_t kAlwaysKept = kMiB;
constexpr size_t kKeptShareOfUsed = 64;
constexpr size_t kKeptShareOfLarge = 2;  // Large blocks come and go in large steps.

int64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

size_t resident_bytes(const PageHeap& pages) { return pages.used_bytes() + pages.dirty_bytes(); }

}  // namespace

void Retention::review(PageHeap& pages) {
  if (const int64_t seconds = (now_ms() - second_started_ms_) / 1000; seconds != 0) {
    second_started_ms_ += seconds * 1000;
    idle_ = std::min(idle_, pages.dirty_bytes());
    allowance_ -= std::min(allowance_, idle_);
    purged_ >>= std::min<int64_t>(seconds, 63);
    pages.trim(pages.dirty_bytes() - idle_);
    idle_ = SIZE_MAX;
  }
  const size_t grown = resident_bytes(pages) - std::min(resident_, resident_bytes(pages));
  const size_t regretted = std::min(grown, purged_);
  purged_ -= regretted;
  allowance_ += 2 * regretted;

  // Going well below the limit makes the calls to the kernel few and large.
  const size_t slack =
      kAlwaysKept + pages.used_bytes() / kKeptShareOfUsed + pages.large_bytes() / kKeptShareOfLarge;
  if (pages.dirty_bytes() > allowance_ + slack) trim(pages, allowance_ + slack / 2);
  idle_ = std::min(idle_, pages.dirty_bytes());
  resident_ = resident_bytes(pages);
}

void Retention::trim(PageHeap& pages, size_t keep) {
  const size_t before = pages.dirty_bytes();
  pages.trim(keep);
  purged_ += before - pages.dirty_bytes();
  // Locked memory cannot be given back, and asking again at each free would be slow.
  if (pages.dirty_bytes() > keep + pages.page_size()) allowance_ = 2 * pages.dirty_bytes();
}

void Retention::release_all(PageHeap& pages) {
  pages.trim(0);
  *this = {};
}

}  // namespace cowherd
