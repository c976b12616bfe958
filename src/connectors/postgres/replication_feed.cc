#include "connectors/postgres/replication_feed.h"

#include "pipeline/commit_loop.h"

namespace meltrun::ingest::postgres {

void ReplicationFeed::Start() {
  const std::optional<MirrorSession::Plan> plan = session_.Start();
  is_aborted_ = !plan;
  if (!plan) return;
  plan_ = *plan;
  acknowledged_ = plan_.confirmed;
  for (MirroredTable& table : session_.tables()) {
    by_destination_[&table.destination()] = &table;
    by_oid_.emplace(table.definition().oid, &table);
    ahead_.emplace(table.start(), &table);
  }
  NoteSurvey(plan_.surveyed);
  AdvanceTo(plan_.from);
  if (!plan_.copied && context_.follows) is_stopping_ = session_.RetireOthers();
}

Feed::State ReplicationFeed::state() const {
  if (is_aborted_) return State::kAborted;
  if (is_mid_transaction_ || reached_.lsn < plan_.copied) return State::kMidTransaction;
  if (plan_.copied) return distrusted_.empty() ? State::kNeedsCommit : State::kAborted;
  if (reached_.lsn < held_until_) return is_stream_spent_ || is_paused_ ? State::kAborted : State::kMidTransaction;
  if (is_stopping_ || is_paused_ || is_at_end()) return State::kEnded;
  return is_stream_spent_ ? State::kAborted : State::kConsistent;
}

// It returns after each transaction, and within a long one often enough for the driver to watch memory.
bool ReplicationFeed::Read(const Deadlines& deadlines) {
  const int64_t records = context_.pending.records;
  const int64_t bytes_max = PendingBytesMax(context_.environment);
  const int64_t bytes_end = unflushed_bytes_ + bytes_max / 64;
  is_mid_transaction_ = transaction_.has_value();
  for (bool goes_on = true; goes_on;) {
    const Message message = session_.stream().Next(deadlines.patience);
    std::visit([&](const auto& one) { Take(one); }, message);
    goes_on = is_mid_transaction_ && !is_aborted_ && unflushed_bytes_ < bytes_end &&
              !std::holds_alternative<std::monostate>(message);
  }
  if (unflushed_bytes_ >= bytes_max / 8) FlushTables();
  if (is_review_wanted_ && !is_mid_transaction_) Review();
  if (context_.follows && !is_mid_transaction_) LookForNewTables();
  return context_.pending.records > records;
}

void ReplicationFeed::FlushTables() {
  unflushed_bytes_ = 0;
  for (MirroredTable& table : session_.tables()) {
    if (!is_aborted_ && !distrusted_.contains(&table)) table.Flush();
  }
}

// The stream says nothing of a new table, which is not published yet. So while the log grows, this looks once a second,
// or with a very large catalog for a hundredth of the time.
void ReplicationFeed::LookForNewTables() {
  Clock& clock = context_.environment.clock;
  const int64_t start_ms = clock.NowMs();
  if (reached_.lsn <= looked_at_lsn_ || start_ms < look_due_ms_) return;
  looked_at_lsn_ = reached_.lsn;
  ReviewForReaders();
  look_due_ms_ = start_ms + std::max<int64_t>(1'000, 100 * (clock.NowMs() - start_ms));
}

void ReplicationFeed::ReviewForReaders() {
  if (is_review_wanted_ || session_.HasCatalogChanged()) Review();
}

// Copies are committed with the definitions that they were made by, so there is no review while they wait.
void ReplicationFeed::Review() {
  if (plan_.copied || is_aborted_) return;
  is_review_wanted_ = false;
  const auto now = session_.Review([&](MirroredTable& table, const TableMapping& mapping, Database& database) {
    if (!is_aborted_) NoteRecopy(table, table.Adopt(mapping, database));
  });
  is_aborted_ |= !now;
  if (now) NoteSurvey(*now);
}

// Takes note that the tables have the definitions which the source had at `surveyed`.
void ReplicationFeed::NoteSurvey(const WalPosition& surveyed) {
  if (reached_.lsn >= plan_.surveyed.lsn) {
    reached_.next_xid = plan_.surveyed.next_xid;
    passed_ms_ = surveyed_ms_;
  }
  plan_.surveyed = surveyed;
  surveyed_ms_ = context_.environment.clock.NowMs();
  if (reached_.lsn >= surveyed.lsn) reached_.next_xid = surveyed.next_xid;
  for (MirroredTable& table : session_.tables()) {
    if (table.TakeLossOfColumns()) held_until_ = surveyed.lsn;
  }
}

bool ReplicationFeed::IsBehind(Destination& destination) {
  const auto table = by_destination_.find(&destination);
  return table != by_destination_.end() && reached_.IsWellPast(table->second->stored().value_or(MirrorPosition()).wal);
}

std::optional<Cut> ReplicationFeed::CutFor(const std::vector<Destination*>& due) {
  if (plan_.copied) {
    last_ = {reached_.lsn};
    reached_.next_xid = plan_.surveyed.next_xid;
  }
  const std::set<Destination*> is_due(std::from_range, due);
  Cut::Round round;
  for (MirroredTable& table : session_.tables()) {
    if (!plan_.copied && !is_due.contains(&table.destination())) continue;
    NoteRecopy(table, table.CheckLabels());
    round.push_back({&table.destination(), table.PositionsAt({reached_, plan_.timeline, last_})});
  }
  if (!distrusted_.empty()) return std::nullopt;
  FlushTables();
  // If the catalog commits tables one by one, a copy must not be there before the other tables have reached it.
  std::ranges::stable_partition(
      round, [&](const Cut::Table& one) { return by_destination_.at(one.destination)->start() != plan_.copied; });
  return Cut{.rounds = {std::move(round)}, .is_atomic = true};
}

void ReplicationFeed::Acknowledge() {
  Lsn least = reached_.lsn;
  for (MirroredTable& table : session_.tables()) {
    table.NoteCommitted();
    least = std::min(least, table.stored().value_or(MirrorPosition()).wal.lsn);
  }
  if (least > plan_.confirmed) session_.stream().Acknowledge(least);
  acknowledged_ = std::max(acknowledged_, least);
  if (!plan_.copied) return;
  // Releases of PostgreSQL before May 2025 have a fault. If they decode a transaction that wrote to a table before that
  // was published, and committed after, they take the table for unpublished from then on. Any such transaction ended
  // before the copy's snapshot. So all tables commit at the snapshot, and no later stream starts before it.
  is_stream_spent_ = plan_.from < std::exchange(plan_.copied, std::nullopt);
  mirror_.recopies().tables.clear();
  if (context_.follows) is_stopping_ |= session_.RetireOthers();
}

std::function<bool()> ReplicationFeed::MarkEnd() {
  return [this, end = session_.PresentEnd()] { return reached_.lsn >= end; };
}

// The surveys give a bound that holds even if the server's clock is behind.
std::optional<int64_t> ReplicationFeed::source_time_ms() const {
  constexpr int64_t kPostgresEpochMs = 946'684'800'000;  // The year 2000.
  if (last_.commit_time_us == 0) return std::nullopt;
  return std::max(kPostgresEpochMs + last_.commit_time_us / 1000,
                  reached_.lsn >= plan_.surveyed.lsn ? surveyed_ms_ : passed_ms_);
}

bool ReplicationFeed::Close() {
  const bool is_done = state() == State::kEnded && is_at_end();
  session_.Close(is_done);
  return is_done;
}

bool ReplicationFeed::Recover(const Error& error) {
  if (const auto* lost = dynamic_cast<const table::LostValue*>(&error)) {
    for (const MirroredTable& table : session_.tables()) {
      if (table.destination().name().ToString() == lost->stream) NoteRecopy(table, table.LacksRow());
    }
    return !distrusted_.empty();
  }
  const bool is_outage = error.kind() == ErrorKind::kOutage;
  const bool is_final = !context_.follows || !is_outage;
  if (is_final && error.kind() != ErrorKind::kUncertain && error.kind() != ErrorKind::kOvertaken)
    session_.LeaveNothing();
  return is_outage && context_.options.stop.stop_requested();
}

// While copies wait for their commit, the feed reads on to find all the tables that need another. Restarting for each
// of them would throw those copies away each time.
void ReplicationFeed::NoteRecopy(const MirroredTable& table, const MaybeRecopy& recopy) {
  if (!recopy) return;
  // Each update of some table could need a copy of it, which would be a burden on the source.
  const catalog::TableName& name = table.destination().name();
  if (auto& copied = mirror_.recopies().had_one_for_filter; recopy->is_due_to_filter && !copied.insert(name).second) {
    copied.erase(name);
    throw Error(fmt::format("{} would be copied once more, because {}", name.ToString(), recopy->reason),
                "Then start or resume the pipeline, which makes one last copy.", ErrorKind::kUnsafe);
  }
  mirror_.recopies().tables.insert_or_assign(name, *recopy);
  distrusted_.insert(&table);
  if (plan_.copied) return;
  mirror_.recopies().good_until = recopy->good_until;
  is_aborted_ = true;
}

// Notes that the stream has brought all transactions before `lsn`. On reaching a table's position, the last of them
// must be the one that the table has had. The server does not send those again that the slot has confirmed.
void ReplicationFeed::AdvanceTo(Lsn lsn) {
  reached_.lsn = std::max(reached_.lsn, lsn);
  for (; !ahead_.empty() && ahead_.begin()->first <= reached_.lsn; ahead_.erase(ahead_.begin())) {
    const MirroredTable& table = *ahead_.begin()->second;
    const LastTransaction& had = table.last();
    const bool is_sent_again = had.commit_time_us != 0 && had.commit_lsn >= plan_.confirmed;
    if (is_sent_again ? last_ != had : last_.commit_lsn >= had.commit_lsn)
      NoteRecopy(table, NeedsRecopy{"the source's log no longer has the transactions that it was given"});
  }
}

void ReplicationFeed::Take(const Begin& begin) {
  AdvanceTo(begin.commit_lsn);
  transaction_ = begin;
  is_paused_ = plan_.pause && begin.commit_lsn >= *plan_.pause;
  is_mid_transaction_ = !is_paused_ && (!plan_.copied || begin.commit_lsn < *plan_.copied);
}

void ReplicationFeed::Take(const End& end) {
  if (transaction_) last_ = {transaction_->commit_lsn, transaction_->commit_time_us};
  transaction_.reset();
  is_mid_transaction_ = false;
  AdvanceTo(end.after_commit);
}

void ReplicationFeed::Take(const Keepalive& keepalive) {
  if (!transaction_) AdvanceTo(keepalive.sent);
  // A server that is shutting down asks until all is acknowledged. A review finds that out, and hangs up.
  is_review_wanted_ |= keepalive.wants_reply;
}

void ReplicationFeed::Take(const Relation& relation) {
  relations_[relation.oid] = relation;
  last_described_ = relation.oid;
  for (auto [entry, end] = by_oid_.equal_range(relation.oid); entry != end; ++entry)
    have_relation_.erase(entry->second);
}

// Visits the mirrors of a source table that lack the present transaction. `visit` returns a MaybeRecopy.
template <class Visit>
void ReplicationFeed::ForEachTableOf(Oid oid, Visit visit) {
  for (auto [entry, end] = by_oid_.equal_range(oid); entry != end && !is_aborted_; ++entry) {
    MirroredTable& table = *entry->second;
    if (!transaction_ || transaction_->commit_lsn < table.start() || distrusted_.contains(&table)) continue;
    NoteRecopy(table, visit(table));
    ++context_.pending.records;
  }
}

void ReplicationFeed::Take(const RowChange& change) {
  const Oid leaf = std::exchange(last_described_, std::nullopt).value_or(change.table);
  if (leaf != change.table)
    ForEachTableOf(leaf, [](MirroredTable&) { return NeedsRecopy{"it was a partition for a while"}; });
  ForEachTableOf(change.table, [&](MirroredTable& table) { return Apply(table, change, leaf); });
  unflushed_bytes_ += static_cast<int64_t>(change.bytes);
}

MaybeRecopy ReplicationFeed::Apply(MirroredTable& table, const RowChange& change, Oid leaf) {
  const bool is_new_relation = have_relation_.insert(&table).second;
  const auto is_unknown_partition = [&] { return leaf != change.table && !table.HasPartition(leaf); };
  if (is_unknown_partition() || (is_new_relation && !table.Knows(relations_.at(change.table)))) Review();
  if (is_aborted_ || !transaction_) return std::nullopt;
  if (is_unknown_partition()) return NeedsRecopy{"a partition came and went"};
  if (MaybeRecopy recopy = is_new_relation ? table.SetRelation(relations_.at(change.table)) : std::nullopt)
    return recopy;
  return table.Apply(change, leaf, transaction_->commit_lsn);
}

void ReplicationFeed::Take(const Truncation& truncation) {
  last_described_.reset();
  for (const Oid oid : truncation.tables) {
    ForEachTableOf(oid, [](MirroredTable& table) {
      table.Truncate();
      return std::nullopt;
    });
  }
}

}  // namespace meltrun::ingest::postgres
