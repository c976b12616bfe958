#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "table/commit/change.h"
#include "table/write/key_columns.h"
#include "table/write/load.h"
#include "table/write/partitioned.h"
#include "table/write/pending.h"
#include "table/write/retype.h"
#include "table/write/row_deleter.h"
#include "table/write/spilled.h"

namespace meltrun::table {

enum class DeleteMode { kPosition, kEquality };

// Marks the tables that meltrun creates. Their snapshots expire sooner than Iceberg's, unless a property says when.
inline constexpr const char* kShortHistoryProperty = "meltrun.short-history";

// How to create the table if it is absent.
struct NewTable {
  int format_version = 3;
  std::string partition_by;
  Properties properties;
};

// Gathers changes to rows, and commits them with the source positions they came from.
class TableWriter {
 public:
  struct Options {
    DeleteMode deletes = DeleteMode::kPosition;
    NewTable new_table;
    Properties summary;        // Added to every snapshot.
    bool is_partial = false;   // Whether the columns that its rows lack belong to other writers, and are left alone.
    bool owns_schema = false;  // Whether the table is to have just the rows' columns and key. See ConformSchema.
  };

  struct Move {
    TableWriter* writer;
    std::vector<Advance> advances;
  };

  TableWriter(Table& table, Options options);

  // Sets the type of the rows to come, their key columns (with none they are appended) and table properties that must
  // commit with them. The key may change only while nothing is pending.
  // New and wider columns wait for the next commit; any other change of type rewrites the table now, and so does a new
  // column whose initial default the table cannot hold.
  // Throws, changing nothing, if a value would be lost.
  void Reshape(const iceberg::Type& row, const std::vector<std::string>& key, Annotate annotate);
  // Discards a column's values, pending and stored, with the next commit. If the next Reshape has a column of that
  // name, it is a new one. `is_done` tells from the table's properties whether another writer has replaced it already.
  void DropColumn(const std::string& name, std::function<bool(const Properties&)> is_done);
  void Add(ChangeBatch batch);
  // Makes the next commit remove the rows that the table has. Nothing may be pending.
  void Truncate();
  // Writes `rows` now, as all that the table will have after the next commit. Nothing may be added before that.
  void Replace(const BatchStream& rows);
  // Puts what is pending out of memory, and creates the table if need be. The commit then deletes by position, whatever
  // the mode.
  void Spill();
  bool has_pending() const { return !pending_.empty() || !spilled_.empty() || load_ || truncates_; }
  // In memory.
  int64_t pending_bytes() const { return pending_.bytes(); }

  // Creates the table if need be. After a failure other than LostValue, the writer must not be used again.
  void Commit(const std::vector<Advance>& advances) { CommitTogether({{this, advances}}); }
  // As table::Commit does for several tables.
  static void CommitTogether(const std::vector<Move>& moves);

 private:
  using FoldedPtr = std::shared_ptr<const FoldedChanges>;

  // The pending changes as data files, which later attempts use again while the table's layout stays the same.
  struct Staged {
    Json layout;
    FoldedPtr given;
    FoldedPtr folded;                             // Completed from the table's rows.
    std::optional<std::vector<int64_t>> row_ids;  // Of the keys, as the files have them.
    std::vector<WrittenFile> files;
  };

  iceberg::TableMetadata Draft() const;
  iceberg::TableMetadata NextMetadata() const;
  iceberg::Type KeyOf(const iceberg::TableMetadata& table) const;
  void CreateEmpty();
  void CreateIfCatalogMust();
  void ApplyDrops(iceberg::TableMetadata& table) const;
  void CommitDrops();
  Change Prepare();
  void Stage(const PendingChanges& changes, Staged& staged, Change& change);
  void StageSpilled(Change& change);
  FoldedPtr Complete(const FoldedPtr& given, const Change& change);
  std::vector<int64_t> DeleteOldRows(const FoldedChanges& folded, Change& change);
  void WriteRows(const iceberg::TableMetadata& table, Staged& staged) const;
  void Index(const Staged& staged, const iceberg::TableMetadata& table);
  RowDeleter& Deleter(const iceberg::TableMetadata& table);
  RowDeleter& DeleterFor(const Change& change);
  bool has_old_rows() const { return !spilled_.empty() || (table_.current_snapshot() != nullptr && !truncates_); }

  Table& table_;
  Options options_;
  iceberg::Type row_;
  std::vector<std::string> key_;
  Annotate annotate_;
  std::optional<RowDeleter> deleter_;

  bool truncates_ = false;
  std::map<std::string, std::function<bool(const Properties&)>> drops_;  // By column.
  std::unique_ptr<Load> load_;
  std::deque<SpilledChanges> spilled_;  // They come before `pending_`.
  PendingChanges pending_;
  Staged staged_;
  int64_t staged_ms_ = 0;
  bool is_deleting_ = false;  // Whether the deleter has begun this attempt.
};

}  // namespace meltrun::table
