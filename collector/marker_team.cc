#include "collector/marker_team.h"

#include <csignal>
#include <new>

#include "collector/spin.h"

namespace cowherd::gc {
namespace {

// In references. Waking a thread takes about as long as marking the first number of them.
constexpr size_t kWorkAlone = 16 * 1024;
constexpr size_t kWorkBetweenOffers = 512;

}  // namespace

struct MarkerTeam::Helper {
  Marker marker;
  MarkerTeam* team;
  pthread_t thread;

  static size_t bytes() { return align_up(sizeof(Helper), os::page_size()); }
};

void MarkerTeam::dismiss() {
  {
    const os::Locked locked(lock_);
    quitting_ = true;
    announce();
  }
  for (const Helper* helper : helpers_) pthread_join(helper->thread, nullptr);
  forget_helpers();
  quitting_ = false;
}

void MarkerTeam::start_helpers() {
  started_ = true;
  // The program's signals are for the program's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  while (helpers_.size() < wanted_helpers_ && helpers_.reserve_more(1)) {
    void* memory = os::map(Helper::bytes());
    if (memory == nullptr) break;
    auto* helper = new (memory) Helper{Marker(space_), this, {}};
    const auto run = [](void* self) -> void* {
      static_cast<Helper*>(self)->team->help(static_cast<Helper*>(self)->marker);
      return nullptr;
    };
    if (pthread_create(&helper->thread, nullptr, run, helper) != 0) {
      os::unmap(memory, Helper::bytes());
      break;
    }
    pthread_setname_np(helper->thread, "cowherd-marker");
    helpers_.push(helper);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void MarkerTeam::forget_helpers() {
  for (Helper* helper : helpers_) {
    helper->~Helper();
    os::unmap(helper, Helper::bytes());
  }
  helpers_.clear();
  started_ = false;
}

void MarkerTeam::after_fork(bool in_child) {
  if (in_child) {
    news_.forget_waiters();
    forget_helpers();
  }
  lock_.unlock();
}

void MarkerTeam::drain(Marker& leader) {
  // A list, however long, has nothing to share.
  do {
    if (leader.drain(kWorkAlone)) return;
  } while (leader.stack().size() < 2 || wanted_helpers_ == 0 || resting_ ||
           leader.old_marker() != nullptr);
  if (!started_) start_helpers();

  const Marker::Mode alone = leader.mode();
  const os::Locked locked(lock_);
  mode_ = alone;
  mode_.shared = true;
  hungry_.store(!helpers_.empty(), std::memory_order_relaxed);
  work(leader);
  while (working_ != 0 || !offered_.empty()) offered_.empty() ? wait_for_news() : work(leader);
  leader.set_mode(alone);
  for (Helper* helper : helpers_) leader.absorb(helper->marker);
}

void MarkerTeam::help(Marker& marker) {
  const os::Locked locked(lock_);
  while (!quitting_) offered_.empty() ? wait_for_news() : work(marker);
}

/// Takes some of what is on offer, and marks without the lock until it runs out.
void MarkerTeam::work(Marker& marker) {
  marker.set_mode(mode_);
  offered_.give_half(marker.stack());
  ++working_;
  hungry_.store(offered_.empty() && working_ <= helpers_.size(), std::memory_order_relaxed);
  lock_.unlock();
  while (!marker.drain(kWorkBetweenOffers)) {
    if (!hungry_.load(std::memory_order_relaxed) || marker.stack().size() < 2) continue;
    const os::Locked locked(lock_);
    marker.stack().give_half(offered_);
    hungry_.store(false, std::memory_order_relaxed);
    announce();
  }
  lock_.lock();
  hungry_.store(offered_.empty(), std::memory_order_relaxed);
  if (--working_ == 0) announce();
}

void MarkerTeam::announce() {
  news_count_.fetch_add(1, std::memory_order_relaxed);
  news_.notify_all();
}

/// While others are marking, news comes sooner than a sleeping thread would wake.
void MarkerTeam::wait_for_news() {
  const unsigned seen = news_count_.load(std::memory_order_relaxed);
  const auto has_news = [&] { return news_count_.load(std::memory_order_relaxed) != seen; };
  if (working_ != 0) spin_unlocked(lock_, has_news);
  while (!has_news()) news_.wait(lock_);
}

}  // namespace cowherd::gc
