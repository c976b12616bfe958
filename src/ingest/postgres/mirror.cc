#include "ingest/postgres/mirror.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/hash.h"
#include "ingest/postgres/numbers.h"
#include "ingest/postgres/snapshot.h"
#include "ingest/postgres/upgrade.h"
#include "table/commit/commit.h"

namespace meltrun::ingest::postgres {
namespace {

Database OpenReplication(const std::string& url, Database& plain) try {
  plain.RequireLogicalLog();
  plain.RequireNotAwaited();
  return {url, Database::Kind::kReplication};
} catch (const Error& error) {
  const std::string_view reason = error.what();
  const bool is_not_passed_on = reason.contains("startup parameter") || reason.contains("IDENTIFY_SYSTEM");
  if (plain.is_pooled() && is_not_passed_on) {
    throw Error(
        fmt::format("the source's address is that of a connection pooler, such as PgBouncer, which does not pass "
                    "on replication connections: {}",
                    reason),
        "Use the address of the PostgreSQL server itself.");
  }
  if (!error.hint().empty() || error.kind() != ErrorKind::kFailed) throw;
  throw Error(error.what(),
              fmt::format("Run ALTER ROLE {0} REPLICATION; or on Amazon RDS, GRANT rds_replication TO {0};",
                          QuotedName(plain.user())));
}

// Null if the pipeline has not opened such a table, or if that does not exist.
const table::Table* ExistingTable(const Router& router, const catalog::TableName& name) {
  for (const auto& sink : router.sinks()) {
    if (sink->table().name() == name && sink->table().exists()) return &sink->table();
  }
  return nullptr;
}

}  // namespace

// From connecting to hanging up.
class Mirror::Attempt {
 public:
  Attempt(Mirror& mirror, Router& router, bool follows, const PipelineOptions& options)
      : mirror_(mirror), router_(router), follows_(follows), options_(options) {}

  bool Run(Report& report) try { return Proceed(report); } catch (const Error& error) {
    const bool is_final = !follows_ || error.kind() != ErrorKind::kOutage;
    if (is_new_ && is_final && error.kind() != ErrorKind::kUncertain && error.kind() != ErrorKind::kOvertaken)
      LeaveNothing();
    throw;
  }

 private:
  bool Proceed(Report& report) {
    RequireSameStream();
    std::optional<Slot> slot = database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5));
    if (slot && !slot->is_ours)
      throw Error(fmt::format("the slot {} is not one of pgoutput in the database {}", address_.slot, database_.name()),
                  "Check the database's name, or use another --slot.");
    is_new_ = !slot && !router_.state();
    OpenTables();
    Follower::Plan plan{.surveyed = follows_ ? database_.Now() : database_.Settled(clock_),
                        .timeline = history_.timeline()};
    // A copy fails if a value still does not fit, so the transactions before that value are committed first.
    const std::optional<Lsn> good_until = std::exchange(mirror_.good_until_, std::nullopt);
    if (uncopied_.empty() && mirror_.doubts_.size() == 1) plan.pause = good_until;
    for (MirroredTable& table : tables_) {
      const auto doubt = mirror_.doubts_.find(table.table().name());
      if (doubt == mirror_.doubts_.end() || plan.pause) continue;
      uncopied_.emplace(&table, doubt->second.what());
      table.PreferScales(doubt->second.wanted_scales);
    }
    if (!follows_) plan.end = plan.surveyed.lsn;
    RequireServed(slot);
    if (!uncopied_.empty() && !CopyTables(slot, plan, report)) return false;

    const auto last_commit = [](const MirroredTable& table) { return table.last().commit_lsn; };
    const Lsn from = std::ranges::min(tables_ | std::views::transform(last_commit));
    Stream stream(*replication_, address_.slot, publication_.names(), from);
    // Only now that it holds the slot can no one else move it.
    slot = database_.FindSlot(address_.slot);
    RequireServed(slot);
    plan.confirmed = slot.value_or(Slot()).confirmed;
    plan.from = std::max(from, plan.confirmed);
    plan.review = [this] { return Review(); };
    plan.has_orders = [this] { return RetireOthers() || router_.HasNewOrders(); };
    const bool has_ended = Follower(tables_, stream, std::move(plan), mirror_.doubts_, options_, report).Run();
    RetireOthers();
    stream.Close();
    return has_ended;
  }

  // No command could find what a pipeline has made in the source before its first commit.
  void LeaveNothing() try {
    if (std::ranges::any_of(tables_, [](const MirroredTable& table) { return table.stored().has_value(); })) return;
    replication_.reset();
    if (database_.AwaitIdleSlot(address_.slot, clock_, std::chrono::seconds(5))) {
      if (!has_made_slot_) return;  // Another process has.
      database_.DropSlot(address_.slot);
    }
    publication_.DropIfKept();
  } catch (const Error& error) {
    mirror_.options_.notify(fmt::format("the slot {} or its publication may be left: {}", address_.slot, error.what()));
  }

  Error Stranded(const std::string& reason) const {
    return Error(reason,
                 fmt::format("To copy the tables again and go on from there: meltrun pipeline resnapshot '{}'",
                             router_.pipeline()),
                 ErrorKind::kUnsafe);
  }

  // Before it changes anything in what may be the wrong server.
  void RequireSameStream() const {
    for (const auto& sink : router_.sinks()) {
      const std::optional<PipelineState> state = PipelineState::In(sink->table(), router_.pipeline());
      for (const std::string& key : sink->bookmarks().latest() | std::views::keys) {
        if (!state || !IsStream(key) || key == stream_) continue;
        if (state->postgres && state->postgres->slot != address_.slot)
          mirror_.NotifyOnce(fmt::format(
              "the earlier slot keeps its server's log until you run SELECT pg_drop_replication_slot('{}');",
              state->postgres->slot));
        if (!state->needs_copy)
          throw Stranded(fmt::format("{} has followed another server or slot: {}, and not {}",
                                     sink->table().name().ToString(), key, stream_));
      }
    }
  }

  // A new table that is not fit yet does not stop a running mirror.
  Surveyor::Pairings Survey() {
    return surveyor_.Survey([&](const catalog::TableName& name) {
      return follows_ && (router_.state() || !tables_.empty()) && ExistingTable(router_, name) == nullptr;
    });
  }

  void OpenTables() {
    const Surveyor::Pairings pairings = Survey();
    if (pairings.empty()) {
      throw Error(fmt::format("the database {} has no table to mirror", database_.name()),
                  publication_.is_kept() ? "Check the database's name, --include and --exclude."
                                         : "Check --include and --exclude, and which tables the publication has.",
                  router_.state() ? ErrorKind::kOutage : ErrorKind::kFailed);
    }
    for (const auto& [name, pairing] : pairings) {
      MirroredTable& table =
          tables_.emplace_back(router_.SinkOf(pairing.route, name), pairing, router_.pipeline(), stream_);
      if (const auto reason = table.WhyCopy(database_, history_)) uncopied_[&table] = *reason;
    }
    RememberRestricted();
  }

  // In more than one table, since a user may drop any. Not in all, since each would have to commit when they change.
  void RememberRestricted() {
    constexpr size_t kCopies = 3;
    const RestrictedTables none;
    for (size_t i = 0; i < tables_.size(); ++i) tables_[i].Remember(i < kCopies ? mirror_.restricted_ : none);
  }

  void RequireServed(const std::optional<Slot>& slot) {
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
      if (const Json now = StoredPositions(table.table())[stream_];
          now.is_null() || Moment::At(now).lsn > table.start())
        throw Error("another process has just read the slot", "Run the command again.", ErrorKind::kOutage);
      throw Stranded(
          fmt::format("{}, and the slot {} has moved on to {}", place, address_.slot, FormatLsn(slot->confirmed)));
    }
  }

  // The lasting slot comes only after the last row, so a crash leaves nothing that makes the server keep its log.
  // False if the tables were altered before they could be locked.
  bool CopyTables(const std::optional<Slot>& slot, Follower::Plan& plan, const Report& report) {
    Database copying = OpenReplication(mirror_.options_.address.url, database_);
    const int64_t impatient_ms = clock_.NowMs() + 5'000;
    copying.connection().while_waiting = [&] {
      if (options_.stop.stop_requested()) throw Error("it was stopped", "", ErrorKind::kOutage);
      if (!plan.copied && clock_.NowMs() > impatient_ms)
        mirror_.NotifyOnce("the copy waits for transactions to end that are open in the source; see pg_stat_activity");
    };
    Snapshot snapshot(copying);
    std::vector<const Shape*> shapes;
    for (const MirroredTable* table : uncopied_ | std::views::keys) shapes.push_back(&table->shape());
    if (!snapshot.Lock(shapes) || !AreAsSurveyed()) return false;
    plan.copied = snapshot.lsn();
    for (MirroredTable& table : tables_) {
      if (!uncopied_.contains(&table)) continue;
      if (const std::string& reason = uncopied_[&table]; !reason.empty() || router_.state())
        mirror_.options_.notify(
            fmt::format("copying {}{}{}", table.shape().ToString(), reason.empty() ? "" : " again, because ", reason));
      table.CopyFrom(copying, snapshot.lsn(), [&](int64_t rows) {
        plan.copied_rows += rows;
        if (options_.on_progress) options_.on_progress(report.records + plan.copied_rows, report.commits);
        copying.connection().while_waiting();
      });
    }
    copying.connection().while_waiting = nullptr;
    if (slot && slot->is_lost) database_.DropSlot(address_.slot);
    snapshot.End(slot && !slot->is_lost ? "" : address_.slot);
    has_made_slot_ = !slot;
    return true;
  }

  // Their files aside, which a truncate may have changed while the snapshot waited.
  bool AreAsSurveyed() {
    const Surveyor::Pairings now = Survey();
    return std::ranges::all_of(tables_, [&](MirroredTable& table) {
      const auto found = now.find(table.table().name());
      if (found == now.end()) return false;
      Shape shape = found->second.shape;
      shape.file = table.shape().file;
      return shape == table.shape();
    });
  }

  std::optional<Moment> Review() {
    database_.RequireNotAwaited();
    const Surveyor::Pairings now = Survey();
    const auto name_of = [](MirroredTable& table) { return table.table().name(); };
    if (!std::ranges::equal(now | std::views::keys, tables_, {}, {}, name_of)) return std::nullopt;
    for (MirroredTable& table : tables_) table.Adopt(now.at(name_of(table)), database_);
    RememberRestricted();
    return database_.Now();
  }

  // Lets go of the tables that it no longer mirrors, once another holds the pipeline's state. False if there are none.
  bool RetireOthers() {
    if (has_retired_ ||
        std::ranges::none_of(tables_, [](const MirroredTable& table) { return table.stored().has_value(); }))
      return false;
    has_retired_ = true;
    bool has_any = false;
    for (const auto& sink : router_.sinks()) {
      table::Table& other = sink->table();
      const auto is_it = [&](MirroredTable& table) { return table.table().name() == other.name(); };
      if (!PipelineState::In(other, router_.pipeline()) || std::ranges::any_of(tables_, is_it)) continue;
      has_any = table::Commit(other, [&] {
        table::Change change{.metadata = other.metadata()};
        PipelineState::Remove(change.metadata.properties, router_.pipeline());
        for (const auto& [key, position] : StoredPositions(other)) {
          if (IsStream(key)) change.advances.push_back({key, position, Json()});
        }
        return change;
      });
      mirror_.options_.notify(fmt::format("{} is no longer mirrored, and stays as it is", other.name().ToString()));
    }
    return has_any;
  }

  Mirror& mirror_;
  Router& router_;
  const bool follows_;
  const PipelineOptions& options_;
  Clock& clock_ = mirror_.environment_.clock;
  Database database_{mirror_.options_.address.url};
  const Address address_ = mirror_.address_.emplace(mirror_.AddressFor(router_, database_));
  std::unique_ptr<Database> replication_ =
      std::make_unique<Database>(OpenReplication(mirror_.options_.address.url, database_));
  const LogHistory history_{*replication_};
  const std::string stream_ = StreamOf(history_.system_id(), address_.slot);
  Publication publication_{database_, address_};
  Surveyor surveyor_ = mirror_.NewSurveyor(router_, database_, publication_, history_.system_id());
  std::deque<MirroredTable> tables_;
  std::map<const MirroredTable*, std::string> uncopied_;  // With the reasons.
  bool has_retired_ = false;
  bool has_made_slot_ = false;
  bool is_new_ = false;  // Whether both the pipeline and its slot are new.
};

bool Mirror::Run(Router& router, bool follows, const PipelineOptions& options, Report& report) try {
  const bool has_ended = Attempt(*this, router, follows, options).Run(report);
  if (has_ended && !follows && address_) {
    options_.notify(
        fmt::format("the slot {} stays, and makes PostgreSQL keep its log until the next run. If there will be none: "
                    "meltrun pipeline drop '{}'",
                    address_->slot, router.pipeline()));
  }
  return has_ended;
} catch (const Doubt& doubt) {
  doubts_.insert_or_assign(doubt.table, doubt);
  good_until_ = doubt.good_until;
  return false;
} catch (const Error& error) {
  if (options.stop.stop_requested() && error.kind() == ErrorKind::kOutage) return true;
  throw;
}

Surveyor::Pairings Mirror::Preview(const Router& router) {
  Database database(options_.address.url);
  Database replication = OpenReplication(options_.address.url, database);
  Publication publication(database, AddressFor(router, database), /*may_change=*/false);
  Surveyor::Pairings pairings = NewSurveyor(router, database, publication, LogHistory(replication).system_id())
                                    .Survey([](const catalog::TableName&) { return false; });
  for (auto& [name, pairing] : pairings) {
    if (const table::Table* table = ExistingTable(router, name))
      KeepNumberTypes(pairing, table->metadata().schema().row, NumbersStoredAsText(*table, pairing));
  }
  return pairings;
}

Surveyor Mirror::NewSurveyor(const Router& router, Database& database, Publication& publication,
                             const std::string& system_id) {
  // Oids mean nothing in another server. A mirrored table's own shape also has the name that it had.
  const auto is_of_this_server = [&](const std::string& key) { return key.starts_with(StreamOf(system_id, "")); };
  RestrictedTables mirrored;
  for (const auto& sink : router.sinks()) {
    if (!PipelineState::In(sink->table(), router.pipeline()) ||
        std::ranges::none_of(sink->bookmarks().latest() | std::views::keys, is_of_this_server))
      continue;
    const Properties& properties = sink->table().metadata().properties;
    if (const std::optional<MirrorNotes> notes = MirrorNotes::In(properties))
      restricted_.insert_range(notes->restricted);
    if (const std::optional<Shape> shape = Shape::In(properties)) mirrored[shape->oid] = {shape->schema, shape->name};
  }
  restricted_.merge(mirrored);
  const auto columns_of = [&router](const catalog::TableName& name) {
    const table::Table* table = ExistingTable(router, name);
    return table == nullptr ? iceberg::Type::Struct({}) : table->metadata().schema().row;
  };
  return {database,
          publication,
          options_.scopes,
          {!router.state(), restricted_, columns_of},
          std::bind_front(&Mirror::NotifyOnce, this)};
}

Address Mirror::AddressFor(const Router& router, const Database& database) const {
  const Address& given = options_.address;
  const Address stored =
      router.state().and_then([](const PipelineState& state) { return state.postgres; }).value_or(Address());
  std::string words = absl::AsciiStrToLower(router.pipeline().substr(0, 30));
  std::ranges::replace_if(words, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  const std::string made_up =
      fmt::format("meltrun_{}_{:08x}", absl::StrJoin(absl::StrSplit(words, ' ', absl::SkipEmpty()), "_"),
                  Crc32(fmt::format("{}\n{}\n{}", options_.warehouse, database.name(), router.pipeline())));
  Address address{net::WithoutSecrets(given.url), given.slot, given.publication};
  if (address.slot.empty()) address.slot = stored.slot.empty() ? made_up : stored.slot;
  if (address.publication.empty())
    address.publication = address.slot == stored.slot ? stored.publication : address.slot;
  return address;
}

void Mirror::NotifyOnce(const std::string& message) {
  if (told_.insert(message).second) options_.notify(message);
}

}  // namespace meltrun::ingest::postgres
