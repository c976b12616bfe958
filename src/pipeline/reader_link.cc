#include "pipeline/reader_link.h"

#include "table/commit/commit.h"

namespace meltrun::ingest {
namespace {

// The longest wait for the source, and so for a reader's demand to be seen: at first, and once readers are coming.
constexpr Millis kFirstReaderDelay(50);
constexpr Millis kReaderDelay(10);
// The longest that a feed with a backlog is read before a demand is met. It must be enough for the records that
// were held back for a larger batch, and leave time for a cut before the reader's patience ends.
constexpr Millis kCatchUpMax(300);
// A source that gives nothing for this long counts as read to its end.
constexpr int64_t kIdleMs = 200;
constexpr int64_t kRetryMs = 200;
// Old rows are looked up for the tables whose tails have been read this recently. Every cut waits for those lookups,
// and a reader can do without them.
constexpr int64_t kRecentlyMs = 3'000;

bool IsNewTable(const Destination& table) { return table.has_changes() && !table.is_announced(); }

}  // namespace

ReaderLink::~ReaderLink() {
  if (publisher_) publisher_->SetReading(false);
}

Feed::Deadlines ReaderLink::Adjust(Feed::Deadlines deadlines) {
  if (!publisher_) return deadlines;
  publisher_->SetReading(true);
  const Millis delay = catch_up_ ? Millis(0) : publisher_->has_readers() ? kReaderDelay : kFirstReaderDelay;
  // Within a transaction there is nothing to do but wait.
  if (feed_.state() == Feed::State::kConsistent) deadlines.patience = std::min(deadlines.patience, delay);
  // Changes are not held for long, since the first of a new table may be among them.
  deadlines.hold_until_ms = std::min(deadlines.hold_until_ms, changed_ms_ + context_.options.review_interval().count());
  if (catch_up_ || !ends_.empty()) deadlines.hold_until_ms = 0;
  may_hold_ = deadlines.hold_until_ms > NowMs();
  return deadlines;
}

void ReaderLink::NoteRead(bool has_changes) {
  if (!publisher_) return;
  const int64_t now_ms = NowMs();
  if (has_changes || !may_hold_) received_ms_ = now_ms;
  if (has_changes) {
    changed_ms_ = now_ms;
    const std::optional<int64_t> time_ms = feed_.source_time_ms();
    if (time_ms || !feed_.has_backlog()) source_ms_ = std::min(time_ms.value_or(now_ms), now_ms);
  } else if (feed_.state() == Feed::State::kConsistent) {
    if (!may_hold_) ++empty_reads_;
    if (catch_up_) catch_up_->until_ms = 0;
    if (now_ms - changed_ms_ >= kIdleMs) source_ms_ = now_ms;
  }
  const bool is_committed = context_.pending.records == 0 && context_.destinations.pending_bytes() == 0;
  if (source_ms_ && (is_live() || is_committed)) publisher_->NoteVisibleUntil(*source_ms_);
}

void ReaderLink::Serve(const Commit& commit) {
  if (!publisher_) return;
  if (is_live() && NowMs() >= check_ms_) {
    check_ms_ = NowMs() + std::clamp<int64_t>(publisher_->promises().live.value_or(Millis(0)).count() / 4, 20, 1'000);
    publisher_->ForgetOldCuts();
    CommitNewTables(commit);
    if (feed_.state() != Feed::State::kConsistent) return;
  }
  if (!catch_up_) return StartCatchingUp();
  if (NowMs() < catch_up_->until_ms) return;
  const CatchUp caught_up = *std::move(catch_up_);
  catch_up_.reset();
  NoteCommittedTables();
  const bool has_committed = CommitFor(caught_up.demands, commit);
  const bool is_only_load =
      !publisher_->wants_cut() &&
      std::ranges::all_of(caught_up.demands, [](const DemandPtr& one) { return one->demand.loaded_table.has_value(); });
  const bool has_published = !is_live() || is_only_load || (CommitNewTables(commit) && PublishForReaders());
  if (has_committed && has_published) return publisher_->Meet(caught_up.demands, caught_up.share);
  retry_ms_ = NowMs() + kRetryMs;
}

void ReaderLink::StartCatchingUp() {
  if ((!publisher_->wants_cut() && !publisher_->has_demands() && ends_.empty()) || NowMs() < retry_ms_) return;
  std::vector<DemandPtr> ready = ReadyDemands();
  if (ready.empty() && !publisher_->wants_cut()) return;
  const Millis longest = std::min(kCatchUpMax, publisher_->promises().live.value_or(Millis::max()) / 3);
  catch_up_ = {std::move(ready), feed_.share_of_source(), NowMs() + longest.count()};
}

// The open demands that need not wait for more of the source.
std::vector<TailPublisher::DemandPtr> ReaderLink::ReadyDemands() {
  std::vector<DemandPtr> ready;
  std::map<DemandPtr, std::function<bool()>> ends;
  std::function<bool()> present_end;
  for (const DemandPtr& open : publisher_->OpenDemands()) {
    if (open->demand.syncs && !ends_.contains(open)) {
      if (!present_end) present_end = feed_.MarkEnd();
      if (!present_end) present_end = [this, before = empty_reads_] { return empty_reads_ > before; };
      ends_[open] = present_end;
    }
    if (!open->demand.syncs || ends.insert(ends_.extract(open)).position->second()) ready.push_back(open);
  }
  ends_ = std::move(ends);
  return ready;
}

bool ReaderLink::CommitFor(const std::vector<DemandPtr>& demands, const Commit& commit) {
  std::set<catalog::TableName> stale;
  for (const DemandPtr& open : demands) {
    const auto& [syncs, commits_all, table] = open->demand;
    // Rejects have no tail, so only a commit shows them.
    if (commits_all || (syncs && (!is_live() || context_.pending.rejected > 0))) return commit(nullptr);
    if (table && context_.destinations.Find(*table) != nullptr && publisher_->IsTooStale(*table)) stale.insert(*table);
  }
  return stale.empty() || commit([&](const Destination& one) { return stale.contains(one.name()); });
}

// Readers find a pipeline through its tables, so a table's first changes do not wait. Nor do the first rejects, which
// have no tail.
bool ReaderLink::CommitNewTables(const Commit& commit) {
  if (feed_.state() != Feed::State::kConsistent) return false;
  if (context_.pending.rejected > 0 && context_.committed.rejected == 0) return commit(nullptr);
  const auto& all = context_.destinations.all();
  return std::ranges::none_of(all, [](const auto& one) { return IsNewTable(*one); }) || commit(IsNewTable);
}

// A tail passes the checks that a commit would. Returns false if the feed turns out not to allow one now.
bool ReaderLink::PublishForReaders() {
  const int64_t started_ms = NowMs();
  if (feed_.state() == Feed::State::kConsistent) feed_.ReviewForReaders();
  if (feed_.state() != Feed::State::kConsistent) return false;
  std::vector<Destination*> changed;
  for (const auto& table : context_.destinations.all()) {
    if (table->has_changes()) changed.push_back(table.get());
  }
  const std::optional<Cut> cut = feed_.CutFor(changed);
  if (!cut) return false;

  std::vector<Destination*> unindexed;
  for (const auto& [name, readers] : publisher_->TakeReadership()) {
    Destination* table = context_.destinations.Find(name);
    if (table == nullptr || !table->table().exists() || !readers.wants_tail) continue;
    const iceberg::Snapshot* snapshot = table->table().current_snapshot();
    if (readers.snapshot_id && (snapshot == nullptr || snapshot->id != readers.snapshot_id)) {
      table->table().Refresh();
      // The next commit would find the same, but perhaps only minutes later.
      if (table->has_changes()) RequireUnmoved(table->table(), table->positions().Advances(cut->PositionsOf(*table)));
    }
    if (!table->has_changes() || started_ms - readers.read_ms > kRecentlyMs) continue;
    if (indexed_.insert(table).second) {
      unindexed.push_back(table);
    } else {
      table->FindReplacedRows();
    }
  }
  if (!Publish(*cut, started_ms)) return false;
  // The key index may have to be built, which no reader should wait for.
  for (Destination* table : unindexed) table->FindReplacedRows();
  return true;
}

// Returns false if the changes of some table cannot be shown, as when they are not in memory.
bool ReaderLink::Publish(const Cut& cut, std::optional<int64_t> started_ms) {
  PublishedCut published{.made_ms = received_ms_,
                         .source_ms = std::min(source_ms_.value_or(received_ms_), received_ms_),
                         .share = feed_.share_of_source()};
  for (const auto& table : context_.destinations.all()) {
    // Another process may have created the table meanwhile. Readers would join that with the tails of the others.
    if (!table->table().exists() && cut.is_atomic && table->has_changes()) return false;
    // A reader that misses a table in the cut loads it again, and so learns of its hold.
    if (!table->table().exists() || table->is_held()) continue;
    std::optional<table::Tail> tail =
        table->MakeTail(table->has_changes() ? cut.PositionsOf(*table) : table::Positions());
    if (!tail) return false;
    // A reader that has this table from a later commit must not join it with the tails of the others.
    if (cut.is_atomic && !table->has_changes()) tail->advances = table->positions().Unmoved();
    published.tails[table->name()] = *std::move(tail);
  }
  publisher_->Publish(std::move(published),
                      started_ms.transform([&](int64_t start) { return Millis(NowMs() - start); }));
  return true;
}

void ReaderLink::NoteCommittedTables() {
  std::vector<catalog::TableName> names;
  for (const auto& table : context_.destinations.all()) {
    if (!table->has_changes()) names.push_back(table->name());
  }
  publisher_->NoteCommittedUntil(names, received_ms_);
}

void ReaderLink::BeforeCommit(const Cut& cut) {
  if (is_live()) Publish(cut);
}

void ReaderLink::AfterCommit(const Cut& cut) {
  if (!publisher_) return;
  publisher_->NoteCommit();
  if (is_live()) Publish({.is_atomic = cut.is_atomic});
  NoteCommittedTables();
  if (source_ms_ && context_.destinations.pending_bytes() == 0) publisher_->NoteVisibleUntil(*source_ms_);
}

}  // namespace meltrun::ingest
