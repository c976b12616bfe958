#include "connectors/postgres/replication_feed.h"

#include "pipeline/commit_loop.h"

namespace meltrun::ingest::postgres {

void ReplicationFeed::Start() {
  const std::optional<MirrorSession::Plan> plan = session_.Start();
  is_aborted_ = !plan;
  if (!plan) return;
  plan_ = *plan;
  acknowledged_ = plan_.confirmed;
  stream_start_ = plan_.from;
  for (const auto& [name, table] : tables_.all()) {
    if (table.target().Takes(INT64_MAX)) ahead_.emplace(table.target().start(), std::pair(name, table.last()));
  }
  NoteSurvey(plan_.surveyed);
  AdvanceTo(plan_.from);
  if (context_.follows) tables_.RetireOthers();
  PollTargets();
}

Feed::State ReplicationFeed::state() const {
  if (is_aborted_) return State::kAborted;
  if (is_mid_transaction_ || reached_.lsn < held_until_) return State::kMidTransaction;
  if (is_paused_ || targets_.needs_commit()) return State::kNeedsCommit;
  return is_stopping_ || is_at_end() ? State::kEnded : State::kConsistent;
}

// It returns after each transaction, and within a long one often enough for the driver to watch memory.
bool ReplicationFeed::Read(const Deadlines& deadlines) {
  const int64_t records = context_.pending.records;
  const int64_t bytes_max = PendingBytesMax(context_.environment);
  const int64_t bytes_end = unflushed_bytes_ + bytes_max / 64;
  const Millis patience =
      state() == State::kConsistent ? std::min(deadlines.patience, targets_.patience()) : deadlines.patience;
  is_mid_transaction_ = transaction_.has_value();
  for (bool goes_on = true; goes_on;) {
    const Message message = session_.stream().Next(patience);
    std::visit([&](const auto& one) { Take(one); }, message);
    goes_on = is_mid_transaction_ && !is_aborted_ && unflushed_bytes_ < bytes_end &&
              !std::holds_alternative<std::monostate>(message);
  }
  const bool has_changes = context_.pending.records > records;
  if (unflushed_bytes_ >= bytes_max / 8) FlushTables();
  if (is_mid_transaction_) return has_changes;
  if (is_review_wanted_) Review();
  LookForNewTables();
  if (targets_.patience() == Millis(0)) PollTargets();
  return has_changes;
}

void ReplicationFeed::FlushTables() {
  unflushed_bytes_ = 0;
  if (!is_aborted_) std::ranges::for_each(tables_.all() | std::views::values, &MirroredTable::Flush);
}

// The stream says nothing of a new table, which is not published yet, nor of DDL that a copy waits for. So while the
// log grows, this looks once a second, or with a very large catalog for a hundredth of the time.
void ReplicationFeed::LookForNewTables() {
  Clock& clock = context_.environment.clock;
  const int64_t start_ms = clock.NowMs();
  if (reached_.lsn <= looked_at_lsn_ || start_ms < look_due_ms_) return;
  looked_at_lsn_ = reached_.lsn;
  ReviewForReaders();
  look_due_ms_ = start_ms + std::max<int64_t>(1'000, 100 * (clock.NowMs() - start_ms));
}

mirror::Position ReplicationFeed::PositionOfCopies() const {
  return tables_.source().PositionOfCopy(reached_.lsn, last_.commit_lsn == 0 ? LastTransaction{plan_.from} : last_);
}

void ReplicationFeed::PollTargets() {
  const auto has_unknown_labels = [](const MirroredTable& table) {
    return table.target().is_watched() && table.HasUnknownLabels();
  };
  if (std::ranges::any_of(tables_.all() | std::views::values, has_unknown_labels)) Review();
  if (state() != State::kConsistent) return;
  for (MirroredTable& table : tables_.all() | std::views::values) {
    if (table.target().is_watched()) NoteRecopy(table, table.CheckValues());
    if (table.target().is_watched()) table.Flush();
  }
  session_.StartDueCopies();
  NoteNeeds();
  targets_.Poll(PositionOfCopies());
  AcknowledgeSlot();
  // A pipeline that has stored nothing could not be found by any command.
  const auto has_fault = [](const mirror::Target& target) { return target.fault().has_value(); };
  if (session_.has_stored_nothing() && std::ranges::all_of(targets_.all() | std::views::values, has_fault)) {
    if (const std::optional<Error> fault = targets_.FirstFault()) throw Error(*fault);
  }
}

void ReplicationFeed::ReviewForReaders() {
  if (is_review_wanted_ || session_.HasCatalogChanged()) Review();
}

void ReplicationFeed::Review() {
  if (is_aborted_) return;
  is_review_wanted_ = false;
  const auto [now, need] = session_.Review();
  is_stopping_ |= need == MirroredTable::Need::kRestart;
  is_aborted_ |= need == MirroredTable::Need::kReplay;
  if (!is_aborted_) NoteSurvey(now);
  targets_.PollSoon();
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
  NoteNeeds();
}

// Takes note of what the tables need of the stream.
void ReplicationFeed::NoteNeeds() {
  for (const MirroredTable& table : tables_.all() | std::views::values) {
    held_until_ = std::max(held_until_, table.needs_stream_until());
    if (table.trusted_from() > stream_start_) reopen_at_.insert(table.trusted_from());
  }
}

bool ReplicationFeed::IsBehind(Destination& destination) {
  const auto table = tables_.all().find(destination.name());
  if (table == tables_.all().end() || targets_.Find(destination) == nullptr || destination.is_held()) return false;
  const MirrorPosition stored = table->second.stored().value_or(MirrorPosition());
  return reached_.IsWellPast(stored.wal) ||
         (stored.timeline != session_.timeline() && reached_.lsn >= table->second.target().start());
}

std::optional<Cut> ReplicationFeed::CutFor(const std::vector<Destination*>& due) {
  for (const Destination* destination : due) {
    if (const auto table = tables_.all().find(destination->name()); table != tables_.all().end())
      NoteRecopy(table->second, table->second.CheckValues());
  }
  FlushTables();
  return targets_.CutFor(due, [&](mirror::Target& target) {
    return tables_.all().at(target.destination().name()).PositionsAt({reached_, session_.timeline(), last_});
  });
}

void ReplicationFeed::Acknowledge() {
  const bool has_published = targets_.needs_commit();
  is_paused_ = false;
  for (MirroredTable& table : tables_.all() | std::views::values) table.NoteCommitted(reached_.lsn);
  targets_.NoteCommitted(PositionOfCopies());
  AcknowledgeSlot();
  if (has_published) tables_.NotePublished();
}

void ReplicationFeed::AcknowledgeSlot() {
  const Lsn least = targets_.DiscardableUntil(reached_.lsn, [&](mirror::Target& target) {
    const auto table = tables_.all().find(target.destination().name());
    return table == tables_.all().end() ? 0 : table->second.committed_lsn();
  });
  if (least > plan_.confirmed) session_.stream().Acknowledge(least);
  acknowledged_ = std::max(acknowledged_, least);
}

std::function<bool()> ReplicationFeed::MarkEnd() {
  is_review_wanted_ |= session_.HasCatalogChanged();
  return [this, end = session_.PresentEnd()] {
    return reached_.lsn >= end && !is_review_wanted_ && !targets_.expects_new_table();
  };
}

// The surveys give a bound that holds even if the server's clock is behind.
std::optional<int64_t> ReplicationFeed::source_time_ms() const {
  if (last_.commit_time_us == 0) return std::nullopt;
  return std::max(Begin{.commit_time_us = last_.commit_time_us}.unix_time_us() / 1000,
                  reached_.lsn >= plan_.surveyed.lsn ? surveyed_ms_ : passed_ms_);
}

bool ReplicationFeed::Close() {
  const bool is_done = state() == State::kEnded && is_at_end();
  session_.Close(is_done);
  if (const std::optional<Error> fault = is_done ? tables_.FirstFault() : std::nullopt) throw Error(*fault);
  return is_done;
}

bool ReplicationFeed::Recover(const Error& error) {
  if (const auto* lost = dynamic_cast<const table::LostValue*>(&error)) {
    for (const auto& [name, table] : tables_.all()) {
      if (name.ToString() != lost->stream) continue;
      if (!NeedsFullIdentity(name, table.LacksRow()))
        mirror_.leftovers().recopies.insert_or_assign(name, table.LacksRow());
      return true;
    }
    return false;
  }
  const bool is_outage = error.kind() == ErrorKind::kOutage;
  const bool is_final = !context_.follows || !is_outage;
  if (is_final && error.kind() != ErrorKind::kUncertain && error.kind() != ErrorKind::kOvertaken)
    session_.LeaveNothing();
  return is_outage && context_.options.stop.stop_requested();
}

// Each update of a filtered table could need a copy of it, which would be a burden on the source. So the second such
// copy is not made, and the next survey finds a fault.
bool ReplicationFeed::NeedsFullIdentity(const catalog::TableName& name, const NeedsRecopy& recopy) {
  Mirror::Leftovers& leftovers = mirror_.leftovers();
  return recopy.is_due_to_filter && !leftovers.had_one_for_filter.insert(name).second &&
         leftovers.need_full_identity.insert(name).second;
}

void ReplicationFeed::NoteRecopy(MirroredTable& table, const MaybeRecopy& recopy) {
  if (!recopy) return;
  // The copy fails if the value is still there, so the table's changes before it are committed first. They cannot be
  // told from those of this transaction, and so must be read again.
  std::optional<Lsn>& pause = mirror_.leftovers().pause;
  if (recopy->is_due_to_value && transaction_ && pause != transaction_->commit_lsn &&
      transaction_->commit_lsn >= held_until_ && table.HasChangesBefore(transaction_->commit_lsn)) {
    pause = transaction_->commit_lsn;
    is_aborted_ = true;
    return;
  }
  is_review_wanted_ |= NeedsFullIdentity(table.table().name(), *recopy);
  table.RequestCopy(*recopy);
  targets_.PollSoon();
}

// Notes that the stream has brought all transactions before `lsn`. On reaching a table's position, the last of them
// must be the one that the table has had. The server does not send those again that the slot has confirmed.
void ReplicationFeed::AdvanceTo(Lsn lsn) {
  reached_.lsn = std::max(reached_.lsn, lsn);
  for (; !ahead_.empty() && ahead_.begin()->first <= reached_.lsn; ahead_.erase(ahead_.begin())) {
    const auto& [name, had] = ahead_.begin()->second;
    const bool is_sent_again = had.commit_time_us != 0 && had.commit_lsn >= plan_.confirmed;
    const auto table = tables_.all().find(name);
    if (table != tables_.all().end() && (is_sent_again ? last_ != had : last_.commit_lsn >= had.commit_lsn))
      NoteRecopy(table->second, NeedsRecopy{"the source's log no longer has the transactions that it was given"});
  }
}

// Returns true if the stream has been replaced, and the message that has come to `lsn` must be ignored.
bool ReplicationFeed::ReopensStreamBefore(Lsn lsn) {
  if (reopen_at_.empty() || lsn < *reopen_at_.begin()) return false;
  AdvanceTo(*reopen_at_.begin());
  stream_start_ = reached_.lsn;
  reopen_at_.erase(reopen_at_.begin(), reopen_at_.upper_bound(stream_start_));
  session_.ReopenStream(stream_start_);
  return true;
}

void ReplicationFeed::Take(const Begin& begin) {
  if (ReopensStreamBefore(begin.commit_lsn)) return;
  AdvanceTo(begin.commit_lsn);
  transaction_ = begin;
  is_paused_ = begin.commit_lsn == mirror_.leftovers().pause && reached_.lsn >= held_until_;
  is_mid_transaction_ = !is_paused_;
}

void ReplicationFeed::Take(const End& end) {
  if (transaction_) last_ = {transaction_->commit_lsn, transaction_->commit_time_us};
  for (const catalog::TableName& name : std::exchange(kept_apart_, {})) {
    if (const auto table = tables_.all().find(name); table != tables_.all().end()) table->second.Flush();
  }
  transaction_.reset();
  is_mid_transaction_ = false;
  AdvanceTo(end.after_commit);
}

void ReplicationFeed::Take(const Keepalive& keepalive) {
  if (!transaction_ && !ReopensStreamBefore(keepalive.sent)) AdvanceTo(keepalive.sent);
  // A server that is shutting down asks until all is acknowledged. A review finds that out, and hangs up.
  is_review_wanted_ |= keepalive.wants_reply;
}

void ReplicationFeed::Take(const Relation& relation) {
  relations_[relation.oid] = relation;
  last_described_ = relation.oid;
  std::ranges::for_each(tables_.WithOid(relation.oid), &MirroredTable::ForgetRelation);
}

// Visits the mirrors of a source table that lack the present transaction. `visit` returns a MaybeRecopy.
template <class Visit>
void ReplicationFeed::ForEachTableOf(Oid oid, Visit visit) {
  for (MirroredTable* table : tables_.WithOid(oid)) {
    if (is_aborted_ || !transaction_ || !table->target().Takes(transaction_->commit_lsn)) continue;
    if (table->target().NeedsApart(transaction_->commit_lsn)) kept_apart_.insert(table->target().destination().name());
    NoteRecopy(*table, visit(*table, *transaction_));
    ++context_.pending.records;
  }
}

void ReplicationFeed::Take(const RowChange& change) {
  const Oid leaf = std::exchange(last_described_, std::nullopt).value_or(change.table);
  if (leaf != change.table)
    ForEachTableOf(leaf, [](MirroredTable&, const Begin&) { return NeedsRecopy{"it was a partition for a while"}; });
  const Begin begin = transaction_.value_or(Begin());
  const auto is_surprised = [&](const MirroredTable* table) {
    return table->target().Takes(begin.commit_lsn) &&
           ((leaf != change.table && !table->HasPartition(leaf)) ||
            (!table->has_relation() && !table->Knows(relations_.at(change.table), begin)));
  };
  if (std::ranges::any_of(tables_.WithOid(change.table), is_surprised)) {
    session_.AwaitVisible(begin);
    Review();
  }
  ForEachTableOf(change.table, [&](MirroredTable& table, const Begin& transaction) {
    return Apply(table, change, leaf, transaction);
  });
  unflushed_bytes_ += static_cast<int64_t>(change.bytes);
}

MaybeRecopy ReplicationFeed::Apply(MirroredTable& table, const RowChange& change, Oid leaf, const Begin& transaction) {
  if (leaf != change.table && !table.HasPartition(leaf)) return NeedsRecopy{"a partition came and went"};
  if (MaybeRecopy recopy =
          table.has_relation() ? std::nullopt : table.SetRelation(relations_.at(change.table), transaction))
    return recopy;
  return table.Apply(change, leaf, transaction);
}

void ReplicationFeed::Take(const Truncation& truncation) {
  last_described_.reset();
  for (const Oid oid : truncation.tables) {
    ForEachTableOf(oid, [](MirroredTable& table, const Begin& transaction) {
      table.Truncate(transaction);
      return std::nullopt;
    });
  }
}

}  // namespace meltrun::ingest::postgres
