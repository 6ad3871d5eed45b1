#include "tools/record/survey.h"

#include "allocator/os/memory.h"
#include "tools/analyse/sites.h"

namespace cowherd::recording {
namespace {

constexpr double kTimePerSurveyTime = 50;
constexpr double kShortestIntervalMs = 100;
constexpr uint64_t kIdleIntervalMs = 10'000;

double processor_ms() {
  return static_cast<double>(preload::clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID)) / 1e6;
}

/// Less than this much more than `bytes` is no news.
uint64_t with_margin(uint64_t bytes) { return bytes + bytes / 200 + 128 * kKiB; }

/// The same for a whole family, which takes longer to read.
uint64_t with_wide_margin(uint64_t bytes) {
  return with_margin(bytes) + std::min(bytes, 384 * kKiB);
}

uint64_t possible_growth(Observers family) {
  uint64_t bytes = 0;
  for (const Observer* observer : family) {
    if (!observer->is_shutting_down()) bytes += observer->growth_since_totals();
  }
  return bytes;
}

/// The exit of one process makes pages exclusive in the others, so who is left is settled only
/// after they have been read.
std::vector<const analyse::Member*> survivors(Observers family) {
  std::vector<const analyse::Member*> members;
  for (Observer* observer : family) {
    if (observer->member() != nullptr && observer->reader().runs_same_program()) {
      members.push_back(observer->member());
    }
  }
  return members;
}

}  // namespace

bool Survey::may_be_at_peak(Observers family) const {
  const uint64_t growth = possible_growth(family);
  return missed_a_child_ || pss_bytes_ + growth > with_wide_margin(peak_pss_bytes_) ||
         (copied_bytes_ + growth > with_wide_margin(peak_.bytes) &&
          std::ranges::any_of(family, &Observer::has_relatives));
}

void Survey::if_due(Observers family) {
  const uint64_t now = run_.now_ms();
  if (now < due_ms_) return;
  if (missed_a_child_ || possible_growth(family) != 0 || now - surveyed_ms_ >= kIdleIntervalMs) {
    everyone(family);
  }
}

void Survey::everyone_if_at_peak(Observers family, Allowance& allowance) {
  const uint64_t now = run_.now_ms();
  const auto passed = static_cast<double>(now - std::exchange(allowance.refilled_ms, now));
  allowance.left_ms =
      std::min(allowance.left_ms + passed * allowance.share_of_time, allowance.most_ms);
  if (allowance.left_ms <= 0) return;
  const double started = processor_ms();
  if (may_be_at_peak(family)) everyone(family);
  allowance.left_ms -= processor_ms() - started;
}

void Survey::before_loss(Observers family, Observer& leaving) {
  // A program may run thousands of small commands, and the end of one changes next to nothing.
  const bool is_small_helper =
      leaving.log()->process.role == Role::kHelper && !leaving.has_relatives() &&
      leaving.proportional_bytes() + leaving.growth_since_totals() < 4 * kMiB;
  if (!is_small_helper) everyone_if_at_peak(family, for_endings_);
  const uint64_t known = leaving.log()->private_bytes();
  if (!leaving.was_read() || known + leaving.growth_since_pages() > with_margin(known)) {
    one(family, leaving);
  }
  leaving.log()->measured_ms = run_.now_ms();
}

void Survey::if_cheap(Observers family) {
  if (possible_growth(family) > pss_bytes_ / 100) everyone_if_at_peak(family, for_shrinking_);
}

bool Survey::one(Observers family, Observer& observer) {
  if (!observer.read_memory(Observer::Reading::kPages)) return false;
  catch_up_();
  observer.log_memory(survivors(family));
  return true;
}

void Survey::everyone(Observers family) {
  const double started = processor_ms();
  missed_a_child_ = false;
  for (Observer* observer : family) observer->survey_begins();
  std::vector<Observer*> read;
  auto caught_up = run_.now_ms();
  for (Observer* observer : family) {
    if (!observer->is_shutting_down() && observer->read_memory(Observer::Reading::kPagesAndTotals))
      read.push_back(observer);
    if (run_.now_ms() - caught_up < 10) continue;
    catch_up_();
    caught_up = run_.now_ms();
  }
  catch_up_();
  std::erase_if(read, [](Observer* observer) { return !observer->reader().runs_same_program(); });
  const std::vector<const analyse::Member*> members = survivors(read);

  const std::vector<const analyse::Member*> relatives = survivors(family);

  pss_bytes_ = 0;
  size_t workers = 0;
  for (Observer* observer : read) {
    observer->log_memory(relatives);
    pss_bytes_ += observer->proportional_bytes();
    workers += observer->log()->process.role == Role::kWorker;
  }
  peak_pss_bytes_ = std::max(peak_pss_bytes_, pss_bytes_);
  if (workers >= most_workers_ && pss_bytes_ != 0) final_pss_bytes_ = pss_bytes_;
  most_workers_ = std::max(most_workers_, workers);

  analyse::Duplicates duplicates = analyse::find_duplicates(members);
  copied_bytes_ = duplicates.bytes;
  if (copied_bytes_ > peak_.bytes) {
    analyse::Peak peak = explain(std::move(duplicates), members, {run_.settings.sample_bytes});
    // A process that was killed just now has left some pages without a cause. If the peak has
    // hardly moved, the earlier account of it is the better one.
    if (survivors(read).size() == members.size() || copied_bytes_ > with_margin(peak_.bytes)) {
      peak_ = std::move(peak);
    }
  }
  surveyed_ms_ = run_.now_ms();
  const double interval = (processor_ms() - started) * kTimePerSurveyTime;
  due_ms_ = surveyed_ms_ + static_cast<uint64_t>(std::max(kShortestIntervalMs, interval));
}

void Survey::describe(analyse::StackTable::Exporter& stacks, Capture& capture) const {
  capture.peak_pss_bytes = peak_pss_bytes_;
  capture.final_pss_bytes = final_pss_bytes_;
  capture.copied_bytes = peak_.bytes;
  if (run_.settings.track_blocks) {
    analyse::describe_peak(peak_, {run_.settings.sample_bytes}, stacks, capture);
  }
}

}  // namespace cowherd::recording
