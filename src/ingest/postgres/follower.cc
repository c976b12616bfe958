#include "ingest/postgres/follower.h"

#include "base/meter.h"

namespace meltrun::ingest::postgres {
namespace {

Millis ReviewInterval(Millis freshness) { return std::clamp(freshness, Millis(1'000), Millis(10'000)); }

}  // namespace

Follower::Follower(std::deque<MirroredTable>& tables, Stream& stream, Plan plan, Doubts& doubts,
                   const PipelineOptions& options, Report& report)
    : tables_(tables),
      stream_(stream),
      plan_(std::move(plan)),
      doubts_(doubts),
      options_(options),
      report_(report),
      environment_(tables.front().table().environment()),
      reached_{plan_.from},
      pending_rows_(plan_.copied_rows),
      quiet_due_ms_(NowMs() + QuietInterval(options.freshness, tables.size()).count()) {
  for (MirroredTable& table : tables) {
    by_oid_.emplace(table.shape().oid, &table);
    ahead_.emplace(table.start(), &table);
  }
  NoteShapes();
}

bool Follower::Run() try {
  constexpr int64_t kGraceMs = 2'000;  // For the transaction that is being read when a stop comes.
  Reach(plan_.from);
  for (int64_t abandon_ms = INT64_MAX; NowMs() < abandon_ms;) {
    const Next next = transaction_ ? Next::kContinue : TendBetweenTransactions();
    if (next != Next::kContinue) return next == Next::kFinish;
    const Millis patience(due_ms_ > NowMs() ? std::min<int64_t>(due_ms_ - NowMs(), 200) : 200);
    std::visit([&](const auto& message) { Take(message); }, stream_.Next(patience));
    if (options_.stop.stop_requested()) abandon_ms = std::min(abandon_ms, NowMs() + kGraceMs);
  }
  return true;
} catch (const Restart&) {
  return false;
} catch (const table::LostValue& lost) {
  throw Doubt(catalog::TableName::Parse(lost.stream), "the mirror lacks a row that has changed");
}

Follower::Next Follower::TendBetweenTransactions() {
  const int64_t now_ms = NowMs();
  if (options_.on_progress) options_.on_progress(report_.records + pending_rows_, report_.commits);
  if (plan_.copied) {
    if (reached_.lsn < *plan_.copied) return Next::kContinue;
    CommitCopies();
  }
  bool has_orders = false;
  if (options_.takes_orders && now_ms >= orders_due_ms_) {
    orders_due_ms_ = now_ms + OrderInterval(options_.freshness).count();
    has_orders = plan_.has_orders();
  }
  const bool has_ended = options_.stop.stop_requested() || (plan_.end && reached_.lsn >= *plan_.end);
  if (is_stream_spent_ && !has_ended) return Next::kRestart;
  const bool includes_quiet = has_ended || has_orders || now_ms >= quiet_due_ms_;
  const bool is_due =
      reached_.lsn >= held_until_ && (includes_quiet || now_ms >= due_ms_ || pending_rows_ >= options_.commit_rows);
  // Nothing is committed that the source's catalog has not vouched for since.
  if (is_due || now_ms >= review_due_ms_) Review();
  if (is_due && reached_.lsn >= held_until_) {
    Commit(includes_quiet);
    if (has_ended) return Next::kFinish;
  }
  return has_orders || is_stream_spent_ ? Next::kRestart : Next::kContinue;
}

// Releases of PostgreSQL before May 2025 have a fault. If they decode a transaction that wrote to a table before that
// was published, and committed after, they take the table for unpublished from then on. Any such transaction ended
// before the copy's snapshot. So all tables commit at the snapshot, and no later stream starts before it.
void Follower::CommitCopies() {
  if (!distrusted_.empty()) throw Restart();
  is_stream_spent_ = plan_.from < plan_.copied;
  last_ = {reached_.lsn};
  Commit(/*includes_quiet=*/true);
  doubts_.clear();
}

void Follower::Review() {
  const std::optional<Moment> now = plan_.review();
  if (!now) throw Restart();
  if (reached_.lsn >= plan_.surveyed.lsn) reached_.next_xid = plan_.surveyed.next_xid;
  plan_.surveyed = *now;
  NoteShapes();
}

void Follower::NoteShapes() {
  for (MirroredTable& table : tables_) {
    if (table.TakeLossOfColumns()) held_until_ = plan_.surveyed.lsn;
    if (table.has_changes()) due_ms_ = std::min(due_ms_, NowMs() + options_.freshness.count());
  }
  review_due_ms_ = NowMs() + ReviewInterval(options_.freshness).count();
}

void Follower::Commit(bool includes_quiet) {
  if (reached_.lsn >= plan_.surveyed.lsn) reached_.next_xid = plan_.surveyed.next_xid;
  std::vector<MirroredTable*> due;
  std::vector<table::TableWriter::Move> moves;
  for (MirroredTable& table : tables_) {
    if (table.has_changes() || plan_.copied ||
        (includes_quiet && reached_.IsWellPast(table.stored().value_or(Position()).moment)))
      due.push_back(&table);
  }
  // If the catalog commits tables one by one, a copy must not be there before the others have reached it.
  std::ranges::stable_partition(due, [&](const MirroredTable* table) { return table->start() != plan_.copied; });
  for (MirroredTable* table : due) moves.push_back(table->MoveTo({reached_, plan_.timeline, last_}));
  if (!due.empty()) table::TableWriter::CommitTogether(moves);
  for (MirroredTable* table : due) {
    table->NoteCommitted();
    if (options_.on_commit) options_.on_commit(table->table());
  }
  report_.commits += due.empty() ? 0 : 1;
  Count(Counter::kRecords, pending_rows_);
  report_.records += std::exchange(pending_rows_, 0);
  plan_.copied.reset();
  due_ms_ = INT64_MAX;
  if (includes_quiet) quiet_due_ms_ = NowMs() + QuietInterval(options_.freshness, tables_.size()).count();
  Acknowledge();
}

void Follower::Acknowledge() {
  Lsn least = reached_.lsn;
  for (const MirroredTable& table : tables_) least = std::min(least, table.stored().value_or(Position()).moment.lsn);
  if (least > plan_.confirmed) stream_.Acknowledge(least);
}

// While copies wait for their commit, it reads on to find all the tables that need one. Starting again for each would
// throw those copies away each time.
void Follower::Distrust(const MirroredTable& table, const Doubt& doubt) {
  if (!plan_.copied) throw Doubt(doubt);
  doubts_.insert_or_assign(doubt.table, doubt);
  distrusted_.insert(&table);
}

// Notes that the stream has brought all transactions before `lsn`. On reaching a table's position, the last of them
// must be the one that the table has had. The server does not send those again that the slot has confirmed.
void Follower::Reach(Lsn lsn) {
  reached_.lsn = std::max(reached_.lsn, lsn);
  for (; !ahead_.empty() && ahead_.begin()->first <= reached_.lsn; ahead_.erase(ahead_.begin())) {
    MirroredTable& table = *ahead_.begin()->second;
    const LastTransaction& had = table.last();
    const bool is_sent_again = had.commit_time_us != 0 && had.commit_lsn >= plan_.confirmed;
    if (is_sent_again ? last_ != had : last_.commit_lsn >= had.commit_lsn)
      Distrust(table, Doubt(table.table().name(), "the source's log no longer has the transactions that it was given"));
  }
}

void Follower::Take(const Begin& begin) {
  Reach(begin.commit_lsn);
  if (plan_.copied && begin.commit_lsn >= *plan_.copied) CommitCopies();
  if (plan_.pause && begin.commit_lsn >= *plan_.pause) {
    Review();
    if (reached_.lsn >= held_until_) Commit(/*includes_quiet=*/false);
    throw Restart();
  }
  if (!is_stream_spent_) transaction_ = begin;
}

void Follower::Take(const End& end) {
  if (transaction_) last_ = {transaction_->commit_lsn, transaction_->commit_time_us};
  transaction_.reset();
  Reach(end.after_commit);
}

void Follower::Take(const Keepalive& keepalive) {
  if (!transaction_) Reach(keepalive.sent);
  // A server that is shutting down asks until all is acknowledged. A review finds that out, and hangs up.
  if (keepalive.wants_reply) review_due_ms_ = 0;
}

void Follower::Take(const Relation& relation) {
  relations_[relation.oid] = relation;
  last_described_ = relation.oid;
  for (auto [entry, end] = by_oid_.equal_range(relation.oid); entry != end; ++entry) following_.erase(entry->second);
}

// Of the tables that lack the present transaction.
template <class Visit>
void Follower::ForEachOf(Oid oid, Visit visit) {
  for (auto [entry, end] = by_oid_.equal_range(oid); entry != end; ++entry) {
    MirroredTable& table = *entry->second;
    if (!transaction_ || transaction_->commit_lsn < table.start() || distrusted_.contains(&table)) continue;
    try {
      visit(table);
    } catch (const Doubt& doubt) {
      if (!plan_.copied) throw;
      Distrust(table, doubt);
    }
    ++pending_rows_;
    if (due_ms_ == INT64_MAX) due_ms_ = NowMs() + options_.freshness.count();
  }
}

void Follower::Take(const RowChange& change) {
  const Oid leaf = std::exchange(last_described_, std::nullopt).value_or(change.table);
  if (leaf != change.table) {
    ForEachOf(leaf, [](MirroredTable& table) { throw Doubt(table.table().name(), "it was a partition for a while"); });
  }
  ForEachOf(change.table, [&](MirroredTable& table) {
    if (leaf != change.table && !table.HasPartition(leaf)) {
      if (!plan_.copied) Review();
      if (!table.HasPartition(leaf)) throw Doubt(table.table().name(), "a partition came and went");
    }
    table.RequireAttachedBefore(leaf, transaction_->commit_lsn);
    if (following_.insert(&table).second) {
      const Relation& relation = relations_.at(change.table);
      if (!table.Knows(relation) && !plan_.copied) Review();
      table.Follow(relation);
    }
    table.Apply(change, transaction_->commit_lsn);
    unweighed_bytes_ += static_cast<int64_t>(change.bytes);
  });
  if (unweighed_bytes_ >= PendingBytesMax(environment_) / 64) SpillIfFull();
}

void Follower::Take(const Truncation& truncation) {
  last_described_.reset();
  for (const Oid oid : truncation.tables) ForEachOf(oid, std::mem_fn(&MirroredTable::Truncate));
}

// It commits a little earlier if the transaction ends in time.
void Follower::SpillIfFull() {
  unweighed_bytes_ = 0;
  int64_t bytes = 0;
  for (const MirroredTable& table : tables_) bytes += table.pending_bytes();
  if (bytes >= PendingBytesMax(environment_) / 4 * 3) due_ms_ = 0;
  if (bytes >= PendingBytesMax(environment_))
    std::ranges::max_element(tables_, {}, &MirroredTable::pending_bytes)->Spill();
}

}  // namespace meltrun::ingest::postgres
