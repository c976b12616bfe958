#include "table/commit/commit.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <ranges>

#include "base/error.h"
#include "base/meter.h"
#include "base/random.h"
#include "catalog/metering.h"
#include "table/claims.h"
#include "table/commit/positions.h"
#include "table/commit/snapshot_writer.h"

namespace meltrun::table {
namespace {

using catalog::Outcome;

// Orphan cleaning goes by age, and may have taken files older than this.
constexpr Millis kStagedAgeMax = std::chrono::days(1);
constexpr int kAttemptsMax = 200;

// Who has lost a race queues up, and so does whoever finds a queue. Otherwise a writer that commits faster than another
// can prepare would win every time.
class CommitTurn {
 public:
  explicit CommitTurn(std::vector<Table*> tables)
      : tables_(std::move(tables)), clock_(tables_[0]->environment().clock) {
    if (!Queued().empty()) QueueUp();
  }

  void QueueUp() {
    since_ms_ = clock_.NowMs();
    std::list<Claim> claims;
    for (const Table* table : tables_) claims.emplace_back(*table, Claim::Kind::kTurn, since_ms_);
    claims_.swap(claims);
  }

  void Leave() { claims_.clear(); }

  void Await() const {
    constexpr int64_t kPatienceMs = 5'000;  // The process ahead may be stuck.
    const auto is_ahead = [&](int64_t other) { return other < since_ms_ && clock_.NowMs() < other + kPatienceMs; };
    while (!claims_.empty() && std::ranges::any_of(Queued(), is_ahead)) clock_.Sleep(Millis(2));
  }

 private:
  std::vector<int64_t> Queued() const {
    std::vector<int64_t> times;
    for (const Table* table : tables_) times.append_range(Claim::Held(*table, Claim::Kind::kTurn));
    return times;
  }

  const std::vector<Table*> tables_;
  Clock& clock_;
  int64_t since_ms_ = 0;
  std::list<Claim> claims_;
};

// The fence: two processes that read one source cannot both move it on from the same place.
Positions Advanced(const Table& table, Positions positions, const std::vector<Advance>& advances) {
  for (const Advance& advance : advances) {
    if (positions[advance.source] != advance.from) throw PositionWasMoved(table, advance.source);
    positions[advance.source] = advance.to;
    if (advance.to.is_null()) positions.erase(advance.source);
  }
  return positions;
}

iceberg::Snapshot NextSnapshot(const Table& table, Change& change) {
  if (change.forgets_positions) return WriteSnapshotWithPositions(table, change, Advanced(table, {}, change.advances));
  if (!change.advances.empty())
    return WriteSnapshotWithPositions(table, change, Advanced(table, StoredPositions(table), change.advances));
  // A commit that reads no source carries the positions along. If they are lost, it leaves them so.
  const std::optional<Positions> positions = PositionsUnlessLost(table);
  return positions ? WriteSnapshotWithPositions(table, change, *positions) : WriteSnapshot(table, change);
}

// Calls `work` for 0 to count-1 in parallel. On a remote store, work on a table like `first` mostly waits.
void ForEachTable(const Table& first, size_t count, const std::function<void(size_t)>& work) {
  if (count > 1 && first.IsRemote()) return ForEachWaiting(count, work);
  first.environment().pool.ForEach(count, work);
}

void CountCommit(const Table& table, const Change& change) {
  const Charging charging(MeterFor(table.name()));
  Count(Counter::kCommits);
  // Vectors share a file.
  const std::set<std::string_view> paths(std::from_range,
                                         change.added | std::views::transform(&iceberg::DataFile::path));
  Count(Counter::kFilesAdded, std::ssize(paths));
  for (const iceberg::DataFile& file : change.added) {
    Count(Counter::kFileBytesAdded, file.content_bytes());
    if (file.content == iceberg::Content::kData) Count(Counter::kRowsAdded, file.record_count);
  }
}

catalog::TableUpdate Apply(const Table& table, Change& change) {
  const Charging charging(MeterFor(table.name()));
  iceberg::TableMetadata& next = change.metadata;
  RequireWritable(next);
  const int64_t now_ms = table.environment().clock.NowMs();
  if (!change.added.empty() && Millis(now_ms - change.staged_ms) > kStagedAgeMax) {
    throw Error("the files of this commit were written over a day ago, and may have been cleaned up",
                "Run the command again.");
  }
  // Time travel needs the log to move forwards even if the clock does not.
  next.last_updated_ms = std::max(now_ms, next.last_updated_ms + 1);
  if (!change.added.empty() || !change.removed.empty() || !change.advances.empty() || change.merges_manifests ||
      change.purges_manifests || change.forgets_positions) {
    const auto snapshot = std::make_shared<iceberg::Snapshot>(NextSnapshot(table, change));
    next.last_sequence_number = snapshot->sequence_number;
    next.next_row_id += snapshot->added_rows.value_or(0);
    next.snapshots[snapshot->id] = snapshot;
    next.refs["main"].snapshot_id = snapshot->id;
  }
  AbsorbPositionsFile(table.environment().store, next);
  if (next.current_snapshot() != table.current_snapshot()) {
    next.snapshot_log.push_back({next.last_updated_ms, next.current_snapshot()->id});
  }
  return {table.name(), table.version(), std::move(next)};
}

// A table that is still absent after its creation has met a conflict may have the name of a view.
void RequireNoView(const Table* table) {
  if (table->exists() || !table->environment().catalog.HasView(table->name())) return;
  throw Error(fmt::format("cannot create the table {}, as a view has that name", table->name().ToString()),
              "Choose another name, or remove the view with DROP VIEW in meltrun sql.");
}

}  // namespace

Error PositionWasMoved(const Table& table, const std::string& source) {
  return Error(fmt::format("another process has moved the position of {} in {}, so this batch was not committed",
                           source, table.name().ToString()),
               "Run one ingest at a time for each source and table. Run this one again to continue from the stored "
               "position.",
               ErrorKind::kOvertaken);
}

void RequireUnmoved(const Table& table, const std::vector<Advance>& advances) {
  Advanced(table, StoredPositions(table), advances);
}

void RequireWritable(const iceberg::TableMetadata& table) {
  if (table.format_version < 2) {
    throw Error("the table has format version 1, which meltrun reads but does not write",
                "Upgrade it with: meltrun table set TABLE format-version=2");
  }
  if (table.properties.contains("encryption.key-id")) throw Error("encrypted tables are not supported");
  for (const iceberg::PartitionField& field : table.spec().fields) {
    if (!field.transform.Accepts(table.SourceType(field))) {
      throw Error(
          fmt::format("the table is partitioned by {}, which meltrun cannot compute", field.transform.ToString()));
    }
  }
}

catalog::CommitResult TryCommit(std::vector<TableChange> changes) {
  const Environment& environment = changes.at(0).table.environment();
  std::vector<catalog::TableUpdate> updates(changes.size());
  const auto discard = [&] {
    try {
      for (const auto& [table, change] : changes) environment.store.DeleteAll({std::from_range, change.transient});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they stay as orphans.
    }
  };
  catalog::CommitResult result;
  try {
    ForEachTable(changes[0].table, changes.size(),
                 [&](size_t i) { updates[i] = Apply(changes[i].table, changes[i].change); });
    result = environment.catalog.Commit(std::move(updates));
  } catch (const Error&) {
    discard();
    throw;
  }
  if (result.outcome == Outcome::kConflict) {
    Count(Counter::kConflicts);
    discard();
  }
  for (size_t i = 0; i < result.versions.size(); ++i) {
    changes[i].table.MoveTo(result.versions[i]);
    CountCommit(changes[i].table, changes[i].change);
  }
  return result;
}

bool Commit(Table& table, const std::function<std::optional<Change>()>& prepare) {
  return Commit(std::array{Proposal{&table, prepare}});
}

void UpgradePositions(Table& table) {
  if (!table.exists() || !PositionsFile(table.metadata().properties)) return;
  Commit(table, [&]() -> std::optional<Change> {
    Change change{.metadata = table.metadata()};
    if (!AbsorbPositionsFile(table.environment().store, change.metadata)) return std::nullopt;
    return change;
  });
}

bool Commit(std::span<const Proposal> proposals) {
  const std::vector tables(std::from_range, proposals | std::views::transform(&Proposal::table));
  const Environment& environment = tables.at(0)->environment();
  const std::string subject = tables[0]->name().ToString() + (tables.size() > 1 ? " and others" : "");
  CommitTurn turn(tables);
  for (int attempt = 0; attempt < kAttemptsMax; ++attempt) {
    if (tables.size() > 1 && !environment.catalog.CanCommitTogether()) {
      turn.Leave();
      return std::ranges::all_of(proposals, [](const Proposal& one) { return Commit({&one, 1}); });
    }
    turn.Await();
    std::vector<std::optional<Change>> prepared(tables.size());
    ForEachTable(*tables[0], tables.size(), [&](size_t i) { tables[i]->Refresh(); });
    if (attempt > 0) std::ranges::for_each(tables, RequireNoView);
    catalog::CommitResult result;
    try {
      ForEachTable(*tables[0], tables.size(), [&](size_t i) {
        const Charging charging(MeterFor(tables[i]->name()));
        prepared[i] = proposals[i].prepare();
      });
      std::vector<TableChange> changes;
      for (auto&& [table, change] : std::views::zip(tables, prepared)) {
        if (!change) return false;
        changes.emplace_back(*table, *std::move(change));
      }
      result = TryCommit(std::move(changes));
    } catch (const Error& error) {
      // The files of a superseded snapshot may be cleaned up at any time.
      if (error.kind() == ErrorKind::kNotFound && std::ranges::any_of(tables, &Table::Refresh)) continue;
      throw;
    }
    if (result.outcome == Outcome::kCommitted) return true;
    if (result.outcome == Outcome::kUnknown) {
      throw Error(fmt::format("it is not known whether the commit to {} landed: {}", subject, result.reason),
                  "Run the command again. It continues from what the table holds, and repeats nothing.",
                  ErrorKind::kUncertain);
    }
    turn.QueueUp();
    environment.clock.Sleep(Millis(RandomPositiveInt64() / 2 % (2 << std::min(attempt, 7))));
  }
  throw Error(fmt::format("other writers got ahead of {} attempts to commit to {}", kAttemptsMax, subject),
              "Let them commit less often, and run the command again.");
}

}  // namespace meltrun::table
