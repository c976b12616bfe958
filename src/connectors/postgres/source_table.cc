#include "connectors/postgres/source_table.h"

#include <fmt/ranges.h>

#include "base/random.h"
#include "connectors/postgres/copy.h"
#include "connectors/postgres/key_sql.h"
#include "connectors/postgres/numbers.h"
#include "connectors/postgres/visibility.h"
#include "transform/metadata_columns.h"

namespace meltrun::ingest::postgres {
namespace {

using mirror::KeyRange;
using mirror::KeyText;

constexpr const char* kNowUsSql = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";

mirror::Interrupted BeingAltered() {
  return mirror::Interrupted("it is locked, or is being altered", "Its copy goes on by itself once that has ended.");
}

// A condition that holds while the table has its name, its columns and their labels, and no further column. A new one
// may have been filled before the copy began to take the log's changes.
std::string IsUnalteredSql(const TableDefinition& table) {
  std::vector<int> numbers;
  int64_t stamps = 0;
  std::map<Oid, size_t> label_counts;
  for (const TableDefinition::Column& column : table.columns) {
    numbers.push_back(column.number);
    stamps += column.stamp;
    if (!column.label_stamps.empty()) label_counts[column.type] = column.label_stamps.size();
  }
  std::string sql = fmt::format(
      "{}::regclass::oid = {} AND (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = {} AND attnum IN "
      "({})) = {}",
      QuotedText(table.Quoted()), table.oid, table.oid, fmt::join(numbers, ", "), stamps);
  sql += fmt::format(" AND (SELECT relnatts FROM pg_class WHERE oid = {}) = {}", table.oid, table.column_count);
  for (const auto& [type, count] : label_counts)
    sql += fmt::format(" AND (SELECT count(*) FROM pg_enum WHERE enumtypid = {}) = {}", type, count);
  return sql;
}

void EndTransaction(Database& database) {
  if (!database.connection().is_idle()) database.Execute("COMMIT");
}

class PostgresTable final : public mirror::SourceTable {
 public:
  PostgresTable(std::shared_ptr<ReadSessions> sessions, TableMapping mapping, iceberg::Type input,
                std::shared_ptr<Findings> findings, bool is_fit_thorough)
      : sessions_(std::move(sessions)),
        mapping_(std::move(mapping)),
        input_(std::move(input)),
        findings_(std::move(findings)),
        is_fit_thorough_(is_fit_thorough) {}

  bool HaveWritersEnded() override {
    bool has_passed = false;
    sessions_->Use(is_cancelled_, [&](Database& database) { has_passed = barrier_.IsPassed(database); });
    return has_passed;
  }

  mirror::SourceSnapshot Snapshot() override {
    mirror::SourceSnapshot snapshot;
    sessions_->Use(is_cancelled_, [&](Database& database) { snapshot.sees = SeenNow(database); });
    return snapshot;
  }

  int64_t Measure() override {
    int64_t bytes = 0;
    TableMapping fitted = mapping_;
    InTransaction([&](Database& database, const mirror::SourceSnapshot&) {
      bytes = database.QueryJson("SELECT " + SizeSql(table(), /*includes_toast=*/true));
      const double share =
          is_fit_thorough_ ? 1 : static_cast<double>(kGiB) / static_cast<double>(std::max(bytes, kGiB));
      At(table().ToString(), [&] { FitScales(fitted, database, share); });
    });
    if (fitted.row != mapping_.row) CopyAgainWith(ScalesOf(fitted));
    return bytes;
  }

  std::vector<KeyRange> Split(const KeyRange& range, int64_t count) override {
    std::vector<KeyRange> ranges;
    InTransaction([&](Database& database, const mirror::SourceSnapshot&) {
      ranges = Keys(database).Split(database, range, count, table().key.size());
    });
    return ranges;
  }

  std::vector<ComparableRange> SplitForAudit(int64_t bytes) override {
    const TableDefinition::Column* first = table().key.empty() ? nullptr : table().ColumnNamed(table().key[0]);
    const bool can_split =
        first != nullptr && first->dimensions == 0 && !mapping_.hides_key &&
        std::ranges::contains(std::array<Oid, 6>{kInt2, kInt4, kInt8, kPgUuid, kText, kVarchar}, first->type) &&
        mapping_.row.Child(first->name)->type == NaturalType(*first);
    std::vector<KeyRange> ranges;
    InTransaction([&](Database& database, const mirror::SourceSnapshot&) {
      ranges = {{.bytes = database.QueryJson("SELECT " + SizeSql(table(), /*includes_toast=*/true))}};
      if (const int64_t count = ranges[0].bytes / bytes; count > 1 && can_split)
        ranges = Keys(database).Split(database, ranges[0], count, 1);
    });
    if (ranges.size() == 1) return {{ranges[0]}};
    std::vector<ComparableRange> comparable;
    for (const KeyRange& range : ranges) {
      if (first->type == kText || first->type == kVarchar) {
        comparable.push_back({.range = range, .collated_column = first->name});
        continue;
      }
      std::vector<std::string> tests;
      for (const auto& [symbol, bound] : {std::pair(">=", range.from), std::pair("<", range.to)}) {
        if (!bound.empty())
          tests.push_back(fmt::format("{} {} {}", QuotedName(first->name), symbol,
                                      first->type == kPgUuid ? QuotedText(bound[0]) : bound[0]));
      }
      comparable.push_back({range, fmt::to_string(fmt::join(tests, " AND "))});
    }
    return comparable;
  }

  std::vector<std::string> ValuesWithin(const KeyRange& range, const std::vector<std::string>& values) override {
    Json within;
    InTransaction([&](Database& database, const mirror::SourceSnapshot&) {
      within = database.QueryJson(Keys(database).ValuesWithin(range), {Json(values).dump()});
    });
    return within;
  }

  void ReadRange(const KeyRange& range, const Consume& consume) override {
    InTransaction(
        [&](Database& database, const mirror::SourceSnapshot& snapshot) {
          Read(database, range.is_everything() ? "true" : Keys(database).Within(range), snapshot, consume);
        },
        /*needs_place=*/true);
  }

  std::vector<bool> ReadRows(std::span<const KeyText> keys, const Consume& consume) override {
    std::vector<bool> exists(keys.size());
    InTransaction(
        [&](Database& database, const mirror::SourceSnapshot& snapshot) {
          const KeySql& sql = Keys(database);
          const std::string wanted = sql.TableOf(keys);
          for (const size_t number :
               database.QueryJson(fmt::format("SELECT json_agg(wanted.number) FROM {} JOIN {} source ON {}", wanted,
                                              table().Source(), sql.IsWanted())))
            exists.at(number) = true;
          Read(database, fmt::format("EXISTS (SELECT FROM {} WHERE {})", wanted, sql.IsWanted()), snapshot, consume);
        },
        /*needs_place=*/true);
    return exists;
  }

  void Cancel() override { is_cancelled_ = true; }

 private:
  using Work = std::function<void(Database&, const mirror::SourceSnapshot&)>;

  const TableDefinition& table() const { return mapping_.definition; }

  const KeySql& Keys(Database& database) {
    const std::scoped_lock lock(mutex_);
    return keys_ ? *keys_ : keys_.emplace(database, table());
  }

  // The lock comes before the snapshot, as a table that is rewritten between the two would seem empty. With
  // `needs_place`, the snapshot is related to the log.
  void InTransaction(const Work& work, bool needs_place = false) try {
    if (needs_place && table().key.empty() && sessions_->is_standby()) return InTransactionOfSlot(work);
    sessions_->Use(is_cancelled_, [&](Database& database) {
      const Lsn replayed = database.is_standby() ? database.Now().lsn : 0;
      const Json facts =
          database.QueryJson(fmt::format("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; {}; SELECT "
                                         "json_build_array({}, pg_current_snapshot(), {}, {})",
                                         LockSql(), IsUnalteredSql(table()),
                                         database.is_standby() ? "NULL" : "pg_current_wal_insert_lsn()", kNowUsSql));
      if (facts[0] != true) throw BeingAltered();
      // A standby shows a commit just before it counts it as replayed, so it is asked once more.
      const Lsn end = database.is_standby() ? database.Now().lsn : ParseLsn(facts[2]);
      work(database, {end, database.is_standby() ? CommitsBefore(replayed) : SeenBySnapshot(facts[1]), facts[3]});
      EndTransaction(database);
      if (needs_place) database.VisibleEnd();  // So that the stream soon comes to `end`.
    });
  } catch (const net::PostgresError& error) {
    // The lock has timed out, or the table, its schema or a column is gone.
    if (std::ranges::contains(std::array{"55P03", "42P01", "3F000", "42703"}, error.state)) throw BeingAltered();
    throw;
  }

  // On a standby, only a replication slot gives a snapshot whose transactions are known exactly.
  void InTransactionOfSlot(const Work& work) {
    sessions_->Use(
        is_cancelled_,
        [&](Database& database) {
          database.Execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
          const std::string slot = fmt::format("meltrun_copy_{:x}", RandomPositiveInt64());
          const Lsn lsn = CreateSlot(database, slot + " TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
          // The transaction keeps the snapshot, and the slot would keep the server's log for as long as the read takes.
          database.Execute("DROP_REPLICATION_SLOT " + slot);
          const std::string is_same_file =
              fmt::format("(SELECT relfilenode = pg_relation_filenode(oid) FROM pg_class WHERE oid = {}) IS NOT FALSE",
                          table().oid);
          if (database.QueryJson(fmt::format("{}; SELECT to_json({} AND {})", LockSql(), IsUnalteredSql(table()),
                                             is_same_file)) != true)
            throw BeingAltered();
          work(database, {lsn, CommitsBefore(lsn), database.QueryJson(fmt::format("SELECT {}", kNowUsSql))});
        },
        Database::Kind::kReplication);
  }

  // Waiting for the lock would make the statements behind it wait too.
  std::string LockSql() const {
    return fmt::format("SET LOCAL lock_timeout = '100ms'; LOCK {} IN ACCESS SHARE MODE", table().Source());
  }

  void Read(Database& database, const std::string& condition, const mirror::SourceSnapshot& snapshot,
            const Consume& consume) {
    ColumnStates states;
    DescribeColumns(table(), input_, states);
    // The only read of a table without a key pauses whenever it writes its files, for however long that takes.
    if (table().key.empty()) database.Execute("SET LOCAL tcp_user_timeout = 0");
    try {
      CopyReader reader(database, table(), input_, states, {.condition = condition});
      MetadataColumnBuilder origins(mapping_.metadata_columns);
      consume(snapshot, [&] {
        database.connection().while_waiting();
        BatchPtr batch = reader.Next();
        if (!batch) EndTransaction(database);  // The source need not wait while the last files are written.
        if (!batch || origins.empty()) return batch;
        origins.FillTo(batch->num_rows(), {snapshot.time_us, FormatLsn(snapshot.end), table().ToString()});
        return origins.AddTo(batch);
      });
    } catch (const UnfitValue&) {
      std::map<std::string, int> scales = WantedScalesIn(states);
      std::erase_if(scales, [&](const auto& one) { return !mapping_.scaled_columns.contains(one.first); });
      if (!scales.empty()) CopyAgainWith(scales);
      throw;
    }
    // The other of two keys that would merge may be gone by the next attempt, and only a new copy can tell.
    try {
      findings_->ShareEnds(states);
    } catch (const UnfitValue& error) {
      if (has_merged_keys_.exchange(true)) throw mirror::CopyAgain(error.what());
      throw error.At(table().ToString());
    }
  }

  [[noreturn]] void CopyAgainWith(const std::map<std::string, int>& scales) {
    findings_->WantScales(scales);
    throw mirror::CopyAgain("its numbers need another scale");
  }

  const std::shared_ptr<ReadSessions> sessions_;
  const TableMapping mapping_;
  const iceberg::Type input_;
  const std::shared_ptr<Findings> findings_;
  const bool is_fit_thorough_;
  WriterBarrier barrier_{table()};
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_merged_keys_ = false;
  std::mutex mutex_;
  std::optional<KeySql> keys_;
};

}  // namespace

void Findings::ShareEnds(ColumnStates& states) {
  const std::scoped_lock lock(mutex_);
  for (auto& [name, state] : states) {
    if (!state.is_key) continue;
    const int all = state.ends | ends_[name];
    const auto has = [&](int ends) { return (all & ends) == ends; };
    if (has(ColumnState::kFirstItself | ColumnState::kFirstAsStandIn) ||
        has(ColumnState::kLastItself | ColumnState::kLastAsStandIn))
      throw UnfitValue(name,
                       "is in the key, and has two values that would be one in the mirror: an infinity or 24:00, and "
                       "the value that it becomes");
    state.ends = ends_[name] = all;
  }
}

std::map<std::string, int> Findings::ends() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, int> ends = ends_;
  std::erase_if(ends, [](const auto& one) { return one.second == 0; });
  return ends;
}

void Findings::WantScales(const std::map<std::string, int>& scales) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, scale] : scales) wanted_scales_[name] = scale;
}

std::map<std::string, int> Findings::wanted_scales() const {
  const std::scoped_lock lock(mutex_);
  return wanted_scales_;
}

std::shared_ptr<mirror::SourceTable> OpenSourceTable(std::shared_ptr<ReadSessions> sessions, TableMapping mapping,
                                                     iceberg::Type input, std::shared_ptr<Findings> findings,
                                                     bool is_fit_thorough) {
  return std::make_shared<PostgresTable>(std::move(sessions), std::move(mapping), std::move(input), std::move(findings),
                                         is_fit_thorough);
}

}  // namespace meltrun::ingest::postgres
