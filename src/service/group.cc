#include "service/group.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace meltrun::service {
namespace {

constexpr int64_t kTurnMs = 5'000;  // How long a long job runs before it lets others have a turn.

double Decayed(double amount, int64_t elapsed_ms) {
  constexpr double kHalfLifeMs = 10 * 60'000;
  return amount * std::exp2(-static_cast<double>(std::max<int64_t>(0, elapsed_ms)) / kHalfLifeMs);
}

}  // namespace

Group::Group(const table::Environment& shared, Options options)
    : options_(std::move(options)),
      pool_(options_.threads),
      environment_(shared.WithShare(pool_, options_.memory_bytes)),
      updated_ms_(shared.clock.NowMs()) {}

void Group::Run(const std::string& table, double quota, const std::stop_token& stop, const optimize::Job& job) {
  std::unique_lock lock(mutex_);
  Waiter waiter{&shares_[table], job.is_long};
  waiter.share->quota_threads = quota <= 1 ? quota * options_.threads : quota;
  Enter(waiter, lock, stop);
  const absl::Cleanup end = [&] {
    if (!lock.owns_lock()) lock.lock();
    long_jobs_ -= job.is_long ? 1 : 0;
    Leave(waiter);
    Admit();
  };
  int64_t since_ms = environment_.clock.NowMs();
  job.work([&] {
    optimize::RequireRunning(stop);
    if (!job.is_long || environment_.clock.NowMs() < since_ms + kTurnMs) return;
    lock.lock();
    Leave(waiter);
    Enter(waiter, lock, stop);
    since_ms = environment_.clock.NowMs();
  });
}

std::optional<optimize::PassReport> Group::Optimize(table::Table& table, double quota, optimize::Options options) {
  const std::string name = table.name().ToString();
  std::unique_lock lock(mutex_);
  const auto pass = passes_.insert(passes_.end(), {name, options.is_asked_for, environment_.clock.NowMs()});
  lock.unlock();
  const absl::Cleanup end = [&] {
    lock.lock();
    passes_.erase(pass);
  };
  const std::stop_callback on_stop(options.stop, [&] { pass->cancel.request_stop(); });
  options.stop = pass->cancel.get_token();
  options.admit = std::bind_front(&Group::Run, this, name, quota);
  options.executor = options_.executor.get();
  options.on_progress = [&](int64_t rows_read, int64_t rows_total) {
    const std::scoped_lock progress_lock(mutex_);
    pass->rows_read = rows_read;
    pass->rows_total = rows_total;
  };
  optimize::PassReport report = optimize::Optimize(table, options);
  return options.stop.stop_requested() ? std::nullopt : std::optional(std::move(report));
}

bool Group::Cancel(const std::string& table) const {
  bool has_pass = false;
  for (const Pass& pass : passes()) {
    if (pass.table != table) continue;
    pass.cancel.request_stop();
    has_pass = true;
  }
  return has_pass;
}

std::vector<Group::Pass> Group::passes() const {
  const std::scoped_lock lock(mutex_);
  const auto is_under_way = [](const Pass& pass) { return pass.is_asked_for || pass.rows_total > 0; };
  return {std::from_range, passes_ | std::views::filter(is_under_way)};
}

void Group::Enter(Waiter& waiter, std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
  waiters_.push_back(&waiter);
  Admit();
  if (!admitted_.wait(lock, stop, [&] { return waiter.is_admitted; })) {
    waiters_.remove(&waiter);
    optimize::RequireRunning(stop);
  }
  lock.unlock();
}

void Group::Leave(Waiter& waiter) {
  if (!std::exchange(waiter.is_admitted, false)) return;
  UpdateShares();
  --waiter.share->running;
  --running_;
}

void Group::Charge(const std::string& table, int64_t time_ms, int64_t work_ms) {
  const std::scoped_lock lock(mutex_);
  UpdateShares();
  shares_[table].recent_ms += Decayed(static_cast<double>(work_ms), updated_ms_ - time_ms);
}

int Group::running() const {
  const std::scoped_lock lock(mutex_);
  return running_;
}

size_t Group::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiters_.size();
}

void Group::UpdateShares() {
  const int64_t now_ms = environment_.clock.NowMs();
  const int64_t elapsed_ms = std::max<int64_t>(0, now_ms - std::exchange(updated_ms_, now_ms));
  if (elapsed_ms == 0) return;
  for (auto& [table, share] : shares_)
    share.recent_ms = Decayed(share.recent_ms, elapsed_ms) + static_cast<double>(share.running * elapsed_ms);
}

void Group::Admit() {
  UpdateShares();
  const auto rank = [&](const Waiter* waiter) {
    const Share& share = *waiter->share;
    const double use = options_.order == Order::kQuota ? share.recent_ms / std::max(share.quota_threads, 1e-9) : 0;
    return std::tuple(share.running >= share.quota_threads, use, share.last_turn);
  };
  // Long jobs keep their memory while they wait, so no more of them are under way than there are threads.
  const auto may_go = [&](const Waiter* waiter) { return !waiter->starts_long_job || long_jobs_ < options_.threads; };
  for (; running_ < options_.threads && std::ranges::any_of(waiters_, may_go); ++running_) {
    const auto first = std::ranges::min_element(
        waiters_, {}, [&](const Waiter* waiter) { return std::pair(!may_go(waiter), rank(waiter)); });
    long_jobs_ += std::exchange((*first)->starts_long_job, false) ? 1 : 0;
    (*first)->is_admitted = true;
    ++(*first)->share->running;
    (*first)->share->last_turn = ++turns_;
    waiters_.erase(first);
    admitted_.notify_all();
  }
}

}  // namespace meltrun::service
