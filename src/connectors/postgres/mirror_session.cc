#include "connectors/postgres/mirror_session.h"

#include "connectors/postgres/snapshot.h"
#include "table/commit/commit.h"

namespace meltrun::ingest::postgres {
namespace {

bool IsCommitted(const MirroredTable& table) { return table.stored().has_value(); }

}  // namespace

std::optional<MirrorSession::Plan> MirrorSession::Start() {
  RequireSameStream();
  std::optional<Slot> slot = database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5));
  if (slot && !slot->is_ours)
    throw Error(fmt::format("the slot {} is not one of pgoutput in the database {}", address_.slot, database_.name()),
                "Check the database's name, or use another --slot.");
  is_new_ = !slot && !destinations_.state();
  OpenTables();
  Plan plan{.surveyed = context_.follows ? database_.Now() : database_.Settled(clock_),
            .timeline = history_.timeline()};
  // A copy fails if a value still does not fit, so the transactions before that value are committed first.
  Mirror::Recopies& recopies = mirror_.recopies();
  const std::optional<Lsn> good_until = std::exchange(recopies.good_until, std::nullopt);
  if (uncopied_.empty() && recopies.tables.size() == 1) plan.pause = good_until;
  for (MirroredTable& table : tables_) {
    const auto recopy = recopies.tables.find(table.table().name());
    if (recopy == recopies.tables.end() || plan.pause) continue;
    uncopied_.emplace(&table, recopy->second.reason);
    table.PreferScales(recopy->second.wanted_scales);
  }
  if (!context_.follows) plan.end = plan.surveyed.lsn;
  RequireServed(slot);
  if (!uncopied_.empty() && !CopyTables(slot, plan)) return std::nullopt;

  const auto last_commit = [](const MirroredTable& table) { return table.last().commit_lsn; };
  const Lsn from = std::ranges::min(tables_ | std::views::transform(last_commit));
  stream_ = std::make_unique<ReplicationStream>(*replication_, address_.slot, publication_.names(), from);
  // Only now that this process holds the slot can no other move it.
  slot = database_.FindSlot(address_.slot);
  RequireServed(slot);
  plan.confirmed = slot.value_or(Slot()).confirmed;
  plan.from = std::max(from, plan.confirmed);
  return plan;
}

void MirrorSession::Close(bool is_at_end) {
  if (!stream_) return;
  RetireOthers();
  stream_->Close();
  if (context_.follows || !(is_at_end || context_.options.stop.stop_requested())) return;
  mirror_.Notify(
      fmt::format("the slot {} stays, and makes PostgreSQL keep its log until the next run. If there will be none: "
                  "meltrun pipeline drop '{}'",
                  address_.slot, destinations_.pipeline()));
}

void MirrorSession::LeaveNothing() try {
  if (!is_new_ || std::ranges::any_of(tables_, IsCommitted)) return;
  stream_.reset();
  replication_.reset();
  if (database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5))) {
    if (!has_made_slot_) return;  // Another process has.
    database_.DropSlot(address_.slot);
  }
  publication_.DropIfManaged();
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

// A new table that cannot be mirrored yet does not stop a running mirror.
Surveyor::TableMappings MirrorSession::Survey() {
  if (context_.follows) surveyed_fingerprint_ = database_.CatalogFingerprint();
  return surveyor_.Survey([&](const catalog::TableName& name) {
    return context_.follows && (destinations_.state() || !tables_.empty()) &&
           ExistingTable(destinations_, name) == nullptr;
  });
}

void MirrorSession::OpenTables() {
  const Surveyor::TableMappings mappings = Survey();
  if (mappings.empty()) {
    throw Error(fmt::format("the database {} has no table to mirror", database_.name()),
                publication_.is_managed() ? "Check the database's name, --include and --exclude."
                                          : "Check --include and --exclude, and which tables the publication has.",
                destinations_.state() ? ErrorKind::kOutage : ErrorKind::kFailed);
  }
  for (const auto& [name, mapping] : mappings) {
    MirroredTable& table =
        tables_.emplace_back(context_, destinations_.Open(mapping.route, name), mapping, stream_name_);
    if (const auto reason = table.WhyCopy(database_, history_)) uncopied_[&table] = *reason;
  }
  RememberRestricted();
}

// The restricted tables are stored in more than one table, since a user may drop any. They are not stored in all, since
// each would have to commit when they change.
void MirrorSession::RememberRestricted() {
  constexpr size_t kCopies = 3;
  const RestrictedTables none;
  for (size_t i = 0; i < tables_.size(); ++i) tables_[i].Remember(i < kCopies ? mirror_.restricted() : none);
}

// Throws unless the slot can still give every change that the tables lack.
void MirrorSession::RequireServed(const std::optional<Slot>& slot) {
  const Lsn end = database_.Now().lsn;
  for (MirroredTable& table : tables_) {
    if (uncopied_.contains(&table)) continue;
    const std::string place = fmt::format("{} is at {}", table.table().name().ToString(), FormatLsn(table.start()));
    if (!slot || slot->is_lost)
      throw Stranded(fmt::format("the slot {} {}, and with it the changes since the last commit", address_.slot,
                                 slot ? "has been invalidated" : "is gone"));
    if (table.start() > end) throw Stranded(fmt::format("{}, and the source's log ends before that", place));
    if (table.start() >= slot->confirmed) continue;
    table.table().Refresh();
    if (const Json now =
            PipelinesTable(context_.environment).Extended(table.table(), StoredPositions(table.table()))[stream_name_];
        now.is_null() || WalPosition::At(now).lsn > table.start())
      throw Error("another process has just read the slot", "Run the command again.", ErrorKind::kOutage);
    throw Stranded(
        fmt::format("{}, and the slot {} has moved on to {}", place, address_.slot, FormatLsn(slot->confirmed)));
  }
}

// The lasting slot comes only after the last row, so a crash leaves nothing that makes the server keep its log.
// Returns false if the tables were altered before they could be locked.
bool MirrorSession::CopyTables(const std::optional<Slot>& slot, Plan& plan) {
  Database copying = OpenReplication(mirror_.url(), database_);
  const int64_t impatient_ms = clock_.NowMs() + 5'000;
  copying.connection().while_waiting = [&] {
    if (context_.options.stop.stop_requested()) throw Error("it was stopped", "", ErrorKind::kOutage);
    if (!plan.copied && clock_.NowMs() > impatient_ms)
      mirror_.NotifyOnce("the copy waits for transactions to end that are open in the source; see pg_stat_activity");
  };
  ExportedSnapshot snapshot(copying);
  std::vector<const TableDefinition*> shapes;
  for (const MirroredTable* table : uncopied_ | std::views::keys) shapes.push_back(&table->definition());
  if (!snapshot.Lock(shapes) || !AreAsSurveyed()) return false;
  plan.copied = snapshot.lsn();
  for (MirroredTable& table : tables_) {
    if (!uncopied_.contains(&table)) continue;
    if (const std::string& reason = uncopied_[&table]; !reason.empty() || destinations_.state())
      mirror_.Notify(fmt::format("copying {}{}{}", table.definition().ToString(),
                                 reason.empty() ? "" : " again, because ", reason));
    table.CopyFrom(copying, snapshot.lsn(), [&] {
      context_.ShowProgress();
      copying.connection().while_waiting();
    });
  }
  copying.connection().while_waiting = nullptr;
  if (slot && slot->is_lost) database_.DropSlot(address_.slot);
  snapshot.End(slot && !slot->is_lost ? "" : address_.slot);
  has_made_slot_ = !slot;
  return true;
}

// Whether the tables still have the definitions that they were opened with. Their files do not count, which a truncate
// may have changed while the snapshot waited.
bool MirrorSession::AreAsSurveyed() {
  const Surveyor::TableMappings now = Survey();
  return std::ranges::all_of(tables_, [&](MirroredTable& table) {
    const auto found = now.find(table.table().name());
    if (found == now.end()) return false;
    TableDefinition definition = found->second.definition;
    definition.file = table.definition().file;
    return definition == table.definition();
  });
}

std::optional<WalPosition> MirrorSession::Review(
    const std::function<void(MirroredTable&, const TableMapping&, Database&)>& adopt) {
  database_.RequireNotAwaited();
  unconfirmed_bytes_max_ = std::min(database_.SlotBytesMax().value_or(INT64_MAX) / 4, kGiB);
  const Surveyor::TableMappings now = Survey();
  const auto name_of = [](MirroredTable& table) { return table.table().name(); };
  if (!std::ranges::equal(now | std::views::keys, tables_, {}, {}, name_of)) return std::nullopt;
  for (MirroredTable& table : tables_) adopt(table, now.at(name_of(table)), database_);
  RememberRestricted();
  return database_.Now();
}

bool MirrorSession::RetireOthers() {
  if (has_retired_ || std::ranges::none_of(tables_, IsCommitted)) return false;
  has_retired_ = true;
  bool has_any = false;
  for (const auto& destination : destinations_.all()) {
    table::Table& other = destination->table();
    const auto is_it = [&](MirroredTable& table) { return table.table().name() == other.name(); };
    if (!PipelineState::In(other, destinations_.pipeline()) || std::ranges::any_of(tables_, is_it)) continue;
    has_any = table::Commit(other, [&] {
      table::Change change{.metadata = other.metadata()};
      PipelineState::Remove(change.metadata.properties, destinations_.pipeline());
      for (const auto& [key, position] : StoredPositions(other)) {
        if (IsStream(key)) change.advances.push_back({key, position, Json()});
      }
      return change;
    });
    mirror_.Notify(fmt::format("{} is no longer mirrored, and stays as it is", other.name().ToString()));
  }
  return has_any;
}

}  // namespace meltrun::ingest::postgres
