#include "connectors/postgres/lock_watch.h"

#include <fmt/ranges.h>

#include "base/meter.h"

namespace meltrun::ingest::postgres {
namespace {

// CREATE INDEX CONCURRENTLY and its like wait for a whole transaction, which shows as a lock on its virtual id.
constexpr const char* kBlockersQuery = R"(
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
SELECT coalesce(json_agg(DISTINCT own.pid), '[]') FROM locks own, locks other
WHERE own.pid = ANY ($1) AND own.granted AND NOT other.granted AND (own.virtualxid = other.virtualxid
  OR ((own.database, own.relation) = (other.database, other.relation) AND other.mode = 'AccessExclusiveLock')))";

}  // namespace

void LockWatch::Connect() {
  const std::scoped_lock lock(mutex_);
  if (!database_) database_.emplace(server_);
  idle_looks_ = 0;
}

std::shared_ptr<const LockWatch::Watched> LockWatch::Watch(int backend_pid) {
  const std::scoped_lock lock(mutex_);
  if (!database_) database_.emplace(server_);
  if (!thread_.joinable()) {
    thread_ = std::jthread([this, meter = CurrentMeter()](const std::stop_token& stop) {
      const Charging charging(meter);
      while (SleepUnlessStopped(stop, Millis(200))) Look();
    });
  }
  const auto watched = std::make_shared<Watched>();
  watched_[backend_pid] = watched;
  idle_looks_ = 0;
  return watched;
}

void LockWatch::Look() {
  constexpr int kIdleLooksMax = 25;
  const std::scoped_lock lock(mutex_);
  std::erase_if(watched_, [](const auto& one) { return one.second.expired(); });
  if (watched_.empty() && database_ && ++idle_looks_ >= kIdleLooksMax) database_.reset();
  if (watched_.empty() || !database_) return;
  const auto tell = [&](int pid) {
    const std::shared_ptr<Watched> watched = watched_[pid].lock();
    if (watched) watched->must_give_way = true;
    return watched != nullptr;
  };
  try {
    for (const int pid :
         database_->QueryJson(kBlockersQuery, {fmt::format("{{{}}}", fmt::join(watched_ | std::views::keys, ","))})) {
      if (tell(pid)) database_->Execute("SELECT pg_terminate_backend($1)", {std::to_string(pid)});
    }
  } catch (const Error&) {
    std::ranges::for_each(watched_ | std::views::keys, tell);
    database_.reset();
  }
}

}  // namespace meltrun::ingest::postgres
