#include "service/group.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cmath>

namespace meltrun::service {
namespace {

double Faded(double amount, int64_t elapsed_ms) {
  constexpr double kHalfLifeMs = 10 * 60'000;
  return amount * std::exp2(-static_cast<double>(std::max<int64_t>(0, elapsed_ms)) / kHalfLifeMs);
}

}  // namespace

Group::Group(const table::Environment& shared, Options options)
    : options_(std::move(options)),
      pool_(options_.threads),
      environment_(shared.WithShare(pool_, options_.memory_bytes)),
      updated_ms_(shared.clock.NowMs()) {}

void Group::Run(const std::string& table, double quota, const std::stop_token& stop,
                const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  Waiter waiter{&accounts_[table]};
  waiter.account->quota_threads = quota <= 1 ? quota * options_.threads : quota;
  waiters_.push_back(&waiter);
  Admit();
  if (!admitted_.wait(lock, stop, [&] { return waiter.is_admitted; })) {
    waiters_.remove(&waiter);
    throw Error("the work was stopped");
  }
  lock.unlock();
  const absl::Cleanup leave = [&] {
    lock.lock();
    UpdateAccounts();
    --waiter.account->running;
    --running_;
    Admit();
  };
  work();
}

void Group::Charge(const std::string& table, int64_t time_ms, int64_t work_ms) {
  const std::scoped_lock lock(mutex_);
  UpdateAccounts();
  accounts_[table].recent_ms += Faded(static_cast<double>(work_ms), updated_ms_ - time_ms);
}

size_t Group::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiters_.size();
}

void Group::UpdateAccounts() {
  const int64_t now_ms = environment_.clock.NowMs();
  const int64_t elapsed_ms = std::max<int64_t>(0, now_ms - std::exchange(updated_ms_, now_ms));
  if (elapsed_ms == 0) return;
  for (auto& [table, account] : accounts_)
    account.recent_ms = Faded(account.recent_ms, elapsed_ms) + static_cast<double>(account.running * elapsed_ms);
}

void Group::Admit() {
  UpdateAccounts();
  const auto rank = [&](const Waiter* waiter) {
    const Account& account = *waiter->account;
    const double use = options_.order == Order::kQuota ? account.recent_ms / std::max(account.quota_threads, 1e-9) : 0;
    return std::tuple(account.running >= account.quota_threads, use, account.last_turn);
  };
  for (; running_ < options_.threads && !waiters_.empty(); ++running_) {
    const auto first = std::ranges::min_element(waiters_, {}, rank);
    (*first)->is_admitted = true;
    ++(*first)->account->running;
    (*first)->account->last_turn = ++turns_;
    waiters_.erase(first);
    admitted_.notify_all();
  }
}

}  // namespace meltrun::service
