#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "table/commit/change.h"
#include "table/live/tail.h"
#include "table/write/bulk_load.h"
#include "table/write/erased_rows.h"
#include "table/write/key_columns.h"
#include "table/write/merged_changes.h"
#include "table/write/partitioned.h"
#include "table/write/pending.h"
#include "table/write/retype.h"
#include "table/write/row_deleter.h"
#include "table/write/spilled.h"

namespace meltrun::table {

// How a writer deletes old rows: by position, through the key index, or with equality-delete files.
enum class DeleteMode { kPosition, kEquality };

// Marks the tables that meltrun creates. By default, their snapshots expire sooner than Iceberg's default.
inline constexpr const char* kShortHistoryProperty = "meltrun.short-history";

// How to create the table if it is absent.
struct NewTable {
  int format_version = 3;
  std::string partition_by;
  Properties properties;
};

// Buffers inserts, updates and deletes for one table, and commits them together with the source positions that they
// came from.
class TableWriter {
 public:
  struct Options {
    DeleteMode deletes = DeleteMode::kPosition;
    NewTable new_table;
    Properties summary;        // Added to every snapshot.
    bool is_partial = false;   // Columns that the rows lack belong to other writers, and are left alone.
    bool owns_schema = false;  // The table gets exactly the rows' columns and key. See ConformSchema.
    MergeRule merge;           // The rows must have its columns.
  };

  // One writer's share of CommitTogether: the source positions that its commit advances.
  struct Move {
    TableWriter* writer;
    std::vector<Advance> advances;
  };

  TableWriter(Table& table, Options options);

  // Sets the type of the rows to come, their key columns (with none, rows are appended), and an edit of the table's
  // properties that commits with them. The key may change only while nothing is pending.
  //
  // New and promoted columns wait for the next commit. Any other change of type rewrites the table now, and so does a
  // new column whose initial default the table cannot hold. Throws, changing nothing, if a value would be lost.
  void Reshape(const iceberg::Type& row, const std::vector<std::string>& key, Annotate annotate);
  // Says that the table's columns have been replaced since this writer was made. Nothing may be pending.
  void ForgetRowType() { row_ = table_.metadata().schema().row; }

  // Drops a column, with its pending and stored values, in the next commit. If the next Reshape has a column of that
  // name, it is a new column. `is_done` tells from the table's properties whether another writer has already replaced
  // the column, in which case the table's column is kept.
  void DropColumn(const std::string& name, std::function<bool(const Properties&)> is_done);
  // Renames columns, with their pending and stored values, in the next commit. The writer must own the schema, and a
  // Reshape with the new names must follow.
  void RenameColumns(const Renames& renames);
  // Has every commit apply `edit` to the table's metadata, which still has the snapshot before that commit as its
  // current one. Unlike an Annotate, it is no reason to commit.
  void SetCommitEdit(std::function<void(iceberg::TableMetadata&)> edit) { commit_edit_ = std::move(edit); }
  void Add(ChangeBatch batch);
  // The same for any number of batches, which are spilled as they outgrow memory.
  void AddOrSpill(ChangeBatch batch);

  // Makes the next commit remove all of the table's rows. Nothing may be pending.
  void Truncate();
  // Returns the metadata to write files for, if they are to be given to Load. It may have to create the table.
  iceberg::TableMetadata PlanFiles();
  // Makes the next commit add these files, and then apply the changes that are added from now on, with position
  // deletes. Nothing may be pending but a Truncate, and the columns must not change until that commit.
  void Load(LoadedFiles files);
  // Forgets all that is pending, and the key index.
  void Discard();
  // Moves the pending changes out of memory, and creates the table if it is absent. The next commit then deletes by
  // position, whatever Options::deletes says.
  void Spill();
  bool has_pending() const { return !pending_.empty() || !spilled_.empty() || load_ || truncates_; }
  // The memory that pending changes take. Spilled changes do not count. Merging them takes as much again.
  int64_t pending_bytes() const { return pending_.bytes() * (merges() ? 2 : 1); }
  const Table& tombstones() const { return tombstones_.table(); }
  // Whether the next commit would change the table's schema or properties. The table must exist.
  bool ChangesMetadata() const;

  // Whether a Tail can show all that is pending, which it cannot once changes are spilled or written.
  bool has_tail() const { return spilled_.empty() && !load_ && (!truncates_ || !pending_.empty()); }
  // The pending changes as a Tail with no advances. The table must exist. With a MergeRule it reads stored rows, and
  // may throw LostValue.
  Tail MakeTail();

  // Reads some columns of the committed rows that have these sorted keys. The table must have a key.
  StoredRows ReadStored(std::span<const Key> keys, const iceberg::Type& columns);
  // Finds the rows of the table's snapshot that the pending changes replace, for the tails that are made before either
  // changes. It looks up only the keys that are new since the last call, but may first have to build the key index.
  void FindReplacedRows();

  // Brings the key index up to date with the table's files, which the next upsert would otherwise have to do.
  void BuildKeyIndex();

  // Creates the table without rows, unless it exists.
  void CreateEmpty();
  // Commits the pending changes with `advances`, creating the table if it is absent. After any exception other than
  // LostValue, the writer must not be used again.
  void Commit(const std::vector<Advance>& advances) { CommitTogether({{this, advances}}); }
  // Commits several writers' changes, atomically if the catalog supports that, and otherwise table by table.
  static void CommitTogether(const std::vector<Move>& moves);

 private:
  using FoldedPtr = std::shared_ptr<const FoldedChanges>;

  // The pending changes written as data files. Later attempts reuse the files if their contents would be the same.
  struct Staged {
    Json layout;       // The format version, data folder, schema and spec that the files were written for.
    FoldedPtr given;   // The folded changes as the source gave them.
    FoldedPtr folded;  // The same, completed from the table's stored rows.
    std::optional<std::vector<int64_t>> row_ids;  // The row id written for each key. Empty if all inherit theirs.
    std::vector<WrittenFile> files;
  };

  // The metadata for creating the table.
  iceberg::TableMetadata Draft() const;
  // The table's metadata with this writer's schema and property changes applied.
  iceberg::TableMetadata NextMetadata() const;
  void CreateIfCatalogMust();
  WriterSchema CurrentSchema() const;
  // Says that the pending changes have been altered, and not just added to.
  void StartNewTail();
  // Takes the changes of erased rows out of the pending ones, and returns those rows.
  const ErasedRows& DropErased(const iceberg::TableMetadata& next);
  // The pending changes as plain upserts and deletes. It is no part of a commit attempt.
  const PendingChanges& PlainChanges();
  // Brings `merged_` up to date with the pending changes.
  MergedChanges& MergePending(const iceberg::TableMetadata& next, RowDeleter* stored);
  // Deletes every key that the table or the pending changes have.
  void DeleteAllRows(int64_t time_us);
  void CommitDrops();
  void ClearPending();
  void AddLoadedFiles(Change& change);
  // Makes one attempt's change for the table's current version.
  Change Prepare();
  void Stage(const PendingChanges& changes, Staged& staged, Change& change);
  void StageAll(Change& change);
  FoldedPtr Complete(const FoldedPtr& given, const Change& change);
  std::vector<int64_t> DeleteOldRows(const FoldedChanges& folded, Change& change);
  void WriteRows(const iceberg::TableMetadata& table, Staged& staged) const;
  // Adds the staged files to the key index.
  void Index(const Staged& staged, const iceberg::TableMetadata& table);
  // Returns the deleter, which is made anew if the key has changed. DeleterFor also calls Begin, once in each attempt.
  RowDeleter& Deleter(const iceberg::TableMetadata& table);
  RowDeleter& DeleterFor(const Change& change);
  bool has_old_rows() const { return load_ || !spilled_.empty() || has_stored_rows(); }
  bool merges() const { return !options_.merge.is_default() && !key_.empty(); }
  bool has_stored_rows() const { return table_.current_snapshot() != nullptr && !truncates_; }

  Table& table_;
  Options options_;
  iceberg::Type row_;
  std::vector<std::string> source_key_;  // As Reshape was given it.
  std::vector<std::string> key_;         // MergeRule::RowKey of that.
  Annotate annotate_;
  std::function<void(iceberg::TableMetadata&)> commit_edit_;
  std::optional<RowDeleter> deleter_;

  bool truncates_ = false;
  std::map<std::string, std::function<bool(const Properties&)>> drops_;  // The `is_done` of each pending DropColumn.
  std::map<int, std::string> new_names_;                                 // Of the pending RenameColumns, by field id.
  std::unique_ptr<LoadedFiles> load_;   // These rows are older than all pending changes.
  std::deque<SpilledChanges> spilled_;  // These changes are older than `pending_`.
  PendingChanges pending_;
  std::optional<ErasedRows> erased_;
  int64_t unerased_count_ = 0;  // How many of the pending changes are known to concern none of `erased_`.
  Tombstones tombstones_{table_};
  std::optional<MergedChanges> merged_;  // Of `pending_`.
  Staged staged_;
  int64_t staged_ms_ = 0;
  int64_t tail_id_ = 0;
  std::shared_ptr<const ReplacedRows> replaced_;  // What the first `resolved_count_` pending changes replace.
  int64_t resolved_count_ = 0;
  bool is_deleting_ = false;  // Whether RowDeleter::Begin has been called in this attempt.
};

}  // namespace meltrun::table
