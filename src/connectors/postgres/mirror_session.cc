#include "connectors/postgres/mirror_session.h"

namespace meltrun::ingest::postgres {

std::optional<MirrorSession::Plan> MirrorSession::Start() {
  RequireSameStream();
  std::optional<Slot> slot = FindOwnSlot();
  is_new_ = !slot && !destinations_.state();
  const Surveyor::Result survey = Survey(/*allows_faults=*/destinations_.state().has_value());
  if (survey.mappings.empty() && survey.faults.empty()) {
    throw Error(fmt::format("the database {} has no table to mirror", database_.name()),
                publication_.is_managed() ? "Check the database's name, --include and --exclude."
                                          : "Check --include and --exclude, and which tables the publication has.",
                destinations_.state() ? ErrorKind::kOutage : ErrorKind::kFailed);
  }
  if (tables_.Rename(survey)) return std::nullopt;
  const bool has_slot = slot && !slot->is_lost;
  tables_.Start(survey, has_slot ? std::optional(slot->confirmed) : std::nullopt);
  for (const auto& [name, recopy] : std::exchange(mirror_.leftovers().recopies, {})) {
    if (const auto table = tables_.all().find(name); table != tables_.all().end()) table->second.RequestCopy(recopy);
  }
  RequireServed(slot);
  if (slot && slot->is_lost) database_.DropSlot(address_.slot);
  if (!has_slot) {
    MakeSlot();
  } else if (database_.version() >= 17 && !slot->has_failover && !database_.is_standby()) {
    replication_->Execute(fmt::format("ALTER_REPLICATION_SLOT {} (FAILOVER true)", QuotedName(address_.slot)));
  }

  Plan plan{.surveyed = context_.follows ? database_.Now() : database_.Settled(clock_), .from = StartOfStream()};
  if (!context_.follows) plan.end = plan.surveyed.lsn;
  stream_ = std::make_unique<ReplicationStream>(*replication_, address_.slot, publication_.names(), plan.from);
  // Only now that this process holds the slot can no other move it.
  slot = database_.FindSlot(address_.slot);
  plan.confirmed = slot.value_or(Slot()).confirmed;
  RequireServed(slot);
  plan.from = std::max(plan.from, plan.confirmed);
  return plan;
}

std::optional<Slot> MirrorSession::FindOwnSlot() {
  const std::optional<Slot> slot = database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5));
  if (slot && !slot->is_ours)
    throw Error(fmt::format("the slot {} is not one of pgoutput in the database {}", address_.slot, database_.name()),
                "Check the database's name, or use another --slot.");
  if (slot && slot->is_synced && database_.is_standby())
    throw Error(
        fmt::format("the source is a standby, whose slot {} can be read only once it has been promoted", address_.slot),
        "Give the primary's address too, like postgres://one,two/shop.", ErrorKind::kOutage);
  return slot;
}

// The slot waits for all open transactions, so none of those that it decodes has written before the tables were
// published.
void MirrorSession::MakeSlot() {
  Database making = OpenReplication(database_);
  making.EndIfAbandoned();
  const int64_t impatient_ms = clock_.NowMs() + 5'000;
  making.connection().while_waiting = [&] {
    if (context_.options.stop.stop_requested()) throw Error("it was stopped", "", ErrorKind::kOutage);
    if (clock_.NowMs() < impatient_ms) return;
    mirror_.NotifyOnce(
        database_.is_standby()
            ? "the new slot waits for word from the primary; SELECT pg_log_standby_snapshot(); there hastens that"
            : "the new slot waits for transactions to end that are open in the source; see pg_stat_activity");
  };
  const bool can_fail_over = database_.version() >= 17 && !database_.is_standby();
  CreateSlot(making, fmt::format("{} LOGICAL pgoutput {}", QuotedName(address_.slot),
                                 can_fail_over ? "(SNAPSHOT 'nothing', FAILOVER true)" : "NOEXPORT_SNAPSHOT"));
  has_made_slot_ = true;
  for (MirroredTable& table : tables_.all() | std::views::values) table.TrustStream();
}

// A copy that has not begun needs none of the log so far.
Lsn MirrorSession::StartOfStream() {
  Lsn from = database_.Now().lsn;
  for (const MirroredTable& table : tables_.all() | std::views::values) {
    if (table.target().Takes(INT64_MAX)) from = std::min(from, table.last().commit_lsn);
  }
  return from;
}

void MirrorSession::ReopenStream(Lsn from) {
  stream_->Close();
  stream_.reset();
  replication_ = std::make_unique<Database>(OpenReplication(database_));
  database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5));
  stream_ = std::make_unique<ReplicationStream>(*replication_, address_.slot, publication_.names(), from);
  if (database_.FindSlot(address_.slot).value_or(Slot()).confirmed > from)
    throw Error("another process has just read the slot", "Run the command again.", ErrorKind::kOutage);
}

void MirrorSession::AwaitVisible(const Begin& transaction) {
  for (const int64_t deadline_ms = clock_.NowMs() + 1'000; clock_.NowMs() < deadline_ms; clock_.Sleep(Millis(5))) {
    if (SeenNow(database_)({transaction.xid, transaction.commit_lsn})) return;
  }
}

void MirrorSession::StartDueCopies() {
  std::optional<Lsn> end;
  const auto visible_end = [&] { return end ? *end : end.emplace(database_.VisibleEnd()); };
  for (MirroredTable& table : tables_.all() | std::views::values) table.StartCopyIfDue(visible_end);
}

void MirrorSession::Close(bool is_at_end) {
  if (!stream_) return;
  tables_.RetireOthers();
  stream_->Close();
  if (has_stored_nothing() && (is_at_end || context_.options.stop.stop_requested())) return LeaveNothing();
  if (context_.follows || !(is_at_end || context_.options.stop.stop_requested())) return;
  mirror_.Notify(
      fmt::format("the slot {} stays, and makes PostgreSQL keep its log until the next run. If there will be none: "
                  "meltrun pipeline drop '{}'",
                  address_.slot, destinations_.pipeline()));
}

bool MirrorSession::has_stored_nothing() {
  return is_new_ && std::ranges::none_of(tables_.targets().all() | std::views::values, &mirror::Target::has_table);
}

void MirrorSession::LeaveNothing() try {
  if (!has_stored_nothing()) return;
  stream_.reset();
  replication_.reset();
  if (database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5))) {
    if (!has_made_slot_) return;  // Another process has.
    database_.DropSlot(address_.slot);
  }
  publication_.DropIfManaged();
  is_new_ = false;
} catch (const Error& error) {
  mirror_.Notify(fmt::format("the slot {} or its publication may be left: {}", address_.slot, error.what()));
}

// The error for tables that the slot cannot bring up to date.
Error MirrorSession::Stranded(const std::string& reason) const {
  return Error(reason,
               fmt::format("To copy the tables again and go on from there: meltrun pipeline resnapshot '{}'",
                           destinations_.pipeline()),
               ErrorKind::kUnsafe);
}

// This comes before any change to the server, which may be the wrong one.
void MirrorSession::RequireSameStream() const {
  for (const auto& destination : destinations_.all()) {
    const std::optional<PipelineState> state = PipelineState::In(destination->table(), destinations_.pipeline());
    for (const std::string& key : destination->positions().latest() | std::views::keys) {
      if (!state || !IsStream(key) || key == stream_name_) continue;
      if (const auto earlier = StoredAddressIn(*state); earlier && earlier->slot != address_.slot)
        mirror_.NotifyOnce(
            fmt::format("the earlier slot keeps its server's log until you run SELECT pg_drop_replication_slot('{}');",
                        earlier->slot));
      if (!state->needs_copy)
        throw Stranded(fmt::format("{} has followed another server or slot: {}, and not {}",
                                   destination->table().name().ToString(), key, stream_name_));
    }
  }
}

Surveyor::Result MirrorSession::Survey(bool allows_faults) {
  surveyed_fingerprint_ = database_.CatalogFingerprint();
  return surveyor_.Survey(allows_faults, context_.follows);
}

// Throws unless the slot can still give every change that the tables lack.
void MirrorSession::RequireServed(const std::optional<Slot>& slot) {
  const Lsn end = database_.Now().lsn;
  for (MirroredTable& table : tables_.all() | std::views::values) {
    const Lsn start = table.target().start();
    if (table.target().copy() != nullptr && start < slot.value_or(Slot()).confirmed)
      table.RequestCopy({table.target().reason()});
    if (table.target().state() != mirror::Target::State::kStreaming) continue;
    const std::string place = fmt::format("{} is at {}", table.table().name().ToString(), FormatLsn(start));
    if (!slot || slot->is_lost)
      throw Stranded(fmt::format("the slot {} {}, and with it the changes since the last commit", address_.slot,
                                 slot ? "has been invalidated" : "is gone"));
    if (start > end) throw Stranded(fmt::format("{}, and the source's log ends before that", place));
    if (start >= slot->confirmed) continue;
    table.table().Refresh();
    if (const Json now =
            PipelinesTable(context_.environment).Extended(table.table(), StoredPositions(table.table()))[stream_name_];
        now.is_null() || WalPosition::At(now).lsn > start ||
        PipelineState::In(table.table(), destinations_.pipeline()).value_or(PipelineState()).hold)
      throw Error("another process has just read the slot", "Run the command again.", ErrorKind::kOutage);
    throw Stranded(
        fmt::format("{}, and the slot {} has moved on to {}", place, address_.slot, FormatLsn(slot->confirmed)));
  }
}

MirrorSession::Reviewed MirrorSession::Review() {
  constexpr int64_t kUpkeepIntervalMs = 2'000;
  database_.RequireNotAwaited();
  // A standby goes on sending when it is promoted, or follows another primary.
  if (database_.is_standby()) {
    Database replication(database_.server(), Database::Kind::kReplication);
    if (LogHistory(replication).timeline() != history_.timeline()) return {{}, MirroredTable::Need::kReplay};
  }
  if (clock_.NowMs() >= upkeep_due_ms_) {
    upkeep_due_ms_ = clock_.NowMs() + kUpkeepIntervalMs;
    const int64_t limit =
        std::min(database_.SlotBytesMax().value_or(INT64_MAX), mirror_.options().slot_limit_bytes.value_or(INT64_MAX));
    unconfirmed_bytes_max_ = std::min(limit / 4, kGiB);
    mirror_.WarnOfRetainedLog(database_, address_.slot);
    tables_.source().sessions->CloseIdle();
  }
  const MirroredTable::Need need = tables_.Update(Survey(/*allows_faults=*/true));
  return {database_.Now(), need};
}

}  // namespace meltrun::ingest::postgres
