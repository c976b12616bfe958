#include "pipeline/tail_publisher.h"

#include <ranges>

namespace meltrun::ingest {
namespace {

constexpr Millis kReadTableMemory = std::chrono::hours(1);

}  // namespace

// It sleeps and does not wait on a condition, so that a simulated clock can run it.
void TailPublisher::Poll(Millis patience, bool awaits_start, const std::function<bool()>& is_done) {
  const int64_t start_ms = asked_ms_ = clock_.NowMs();
  for (std::unique_lock lock(mutex_); !is_done() && !is_stopped_; lock.lock()) {
    const Millis waited(clock_.NowMs() - start_ms);
    if (waited >= patience || (!is_reading_ && !awaits_start)) return;
    lock.unlock();
    clock_.Sleep(Millis(1) + waited / 16);
  }
}

void TailPublisher::NoteRead(const catalog::TableName& table, int64_t snapshot_id) {
  const std::scoped_lock lock(mutex_);
  readership_[table] = {clock_.NowMs(), /*wants_tail=*/true, snapshot_id};
}

// A cut is renewed at a quarter of --live, and used until half, so that frequent queries never wait for one. Making
// cuts takes at most a quarter of the time, since a mirror asks its source for each.
CutPtr TailPublisher::LatestCut(int64_t after, Millis patience) {
  const Millis live = promises_.live.value_or(Millis(0));
  const int64_t now_ms = clock_.NowMs();
  CutPtr latest;
  Poll(patience, /*awaits_start=*/false, [&] {
    latest = cuts_.empty() ? nullptr : cuts_.back().cut;
    if (latest) cuts_.back().used_ms = now_ms;
    const Millis age = latest && latest->id > after ? Millis(now_ms - latest->made_ms) : Millis::max();
    if (age > std::max(live / 4, 4 * cut_cost_)) wants_cut_ = true;
    return age <= std::max(live / 2, 4 * cut_cost_);
  });
  return latest;
}

CutPtr TailPublisher::CutWithId(int64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto kept = std::ranges::find(cuts_, id, [](const KeptCut& one) { return one.cut->id; });
  if (kept == cuts_.end()) return nullptr;
  kept->used_ms = clock_.NowMs();
  return kept->cut;
}

std::optional<double> TailPublisher::Await(const std::string& ticket, const Demand& demand, Millis patience) {
  if (demand.loaded_table) {
    std::unique_lock lock(mutex_);
    readership_[*demand.loaded_table].read_ms = clock_.NowMs();
    lock.unlock();
    if (!IsTooStale(*demand.loaded_table)) return 1;
  }
  std::optional<double> share;
  Poll(patience, /*awaits_start=*/demand.syncs, [&] {
    DemandPtr& open = demands_[ticket];
    if (!open) open = std::make_shared<OpenDemand>(demand);
    open->asked_ms = clock_.NowMs();
    has_demands_ = true;
    share = open->share;
    if (share) demands_.erase(ticket);
    return share.has_value();
  });
  return share;
}

bool TailPublisher::IsRead(const catalog::TableName& table) const {
  const std::scoped_lock lock(mutex_);
  const auto found = readership_.find(table);
  return found != readership_.end() && Millis(clock_.NowMs() - found->second.read_ms) < kReadTableMemory;
}

std::vector<TailPublisher::DemandPtr> TailPublisher::OpenDemands() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(demands_, [&](const auto& entry) { return entry.second->asked_ms + kKeptMs < clock_.NowMs(); });
  std::vector open(std::from_range, demands_ | std::views::values);
  std::erase_if(open, [](const DemandPtr& one) { return one->share.has_value(); });
  has_demands_ = !open.empty();
  return open;
}

void TailPublisher::Meet(const std::vector<DemandPtr>& demands, double share) {
  const std::scoped_lock lock(mutex_);
  for (const DemandPtr& demand : demands) demand->share = share;
}

std::map<catalog::TableName, TailPublisher::Readership> TailPublisher::TakeReadership() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(readership_,
                [&](const auto& entry) { return Millis(clock_.NowMs() - entry.second.read_ms) >= kReadTableMemory; });
  std::map<catalog::TableName, Readership> taken = readership_;
  for (Readership& one : readership_ | std::views::values) one.snapshot_id.reset();
  return taken;
}

void TailPublisher::Publish(PublishedCut cut, std::optional<Millis> cost) {
  {
    const std::scoped_lock lock(mutex_);
    cut.id = ++last_id_;
    cuts_.push_back({std::make_shared<const PublishedCut>(std::move(cut))});
    // One slow cut must not make readers wait for long.
    if (cost) cut_cost_ = std::min(*cost, 2 * cut_cost_ + Millis(20));
    wants_cut_ = false;
  }
  ForgetOldCuts();
}

void TailPublisher::NoteCommit() {
  const std::scoped_lock lock(mutex_);
  for (KeptCut& kept : cuts_) ++kept.commits_since;
}

void TailPublisher::ForgetOldCuts() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(cuts_, [&](const KeptCut& kept) {
    return kept.cut->id != last_id_ && (kept.commits_since > 1 || kept.used_ms + kKeptMs < clock_.NowMs());
  });
}

void TailPublisher::NoteCommittedUntil(const std::vector<catalog::TableName>& tables, int64_t time_ms) {
  const std::scoped_lock lock(mutex_);
  for (const catalog::TableName& table : tables)
    committed_until_ms_[table] = std::max(committed_until_ms_[table], time_ms);
}

// A twentieth of the time is left for changes that are on their way from the source.
bool TailPublisher::IsTooStale(const catalog::TableName& table) const {
  if (!promises_.commit_on_read) return false;
  const std::scoped_lock lock(mutex_);
  const auto until = committed_until_ms_.find(table);
  return until == committed_until_ms_.end() ||
         Millis(clock_.NowMs() - until->second) >= *promises_.commit_on_read - *promises_.commit_on_read / 20;
}

void TailPublisher::SetStopped(bool is_stopped) {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = is_stopped;
  if (is_stopped) cuts_.clear();
}

}  // namespace meltrun::ingest
