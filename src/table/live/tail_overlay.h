#pragma once

#include "base/once.h"
#include "table/index/lookup.h"
#include "table/live/tail.h"
#include "table/read/deleted_keys.h"
#include "table/write/fill_in.h"

namespace meltrun::table {

// The effect of some tails on one snapshot: the rows that they add, and which rows of the snapshot they remove. It
// grows as the tails do, so a reader that stays applies each change once. Scans may read it concurrently, but not
// while it changes.
//
// Each function takes the table at that snapshot, with the schema that all the tails' WriterSchema::ApplyTo have left.
class TailOverlay {
 public:
  // Applies more changes. `replaced` may be null, and otherwise has at least the snapshot's rows with the keys of these
  // changes. Throws if a change needs a row that is nowhere, and the overlay is then of no more use.
  void Apply(const Table& table, const WriterSchema& schema, const PendingChanges& changes,
             const ReplacedRows* replaced);
  // Gives the positions of all the snapshot's rows that the changes so far replace, which saves scans from looking up
  // each row's key. The next Apply forgets them.
  void SetReplaced(std::vector<std::shared_ptr<const ReplacedRows>> replaced) { replaced_ = std::move(replaced); }

  // As ScanPlan::Of for the current snapshot, with the changes applied. The plan must not outlive the overlay.
  ScanPlan Plan(const Table& table, const iceberg::Predicate& filter) const;
  // Reads the rows that have the sorted `keys` in the columns `key`. The snapshot has such rows only at `places`.
  StoredRows ReadAt(const Table& table, const iceberg::Type& key, std::span<const Key> keys, const ReplacedRows& places,
                    const iceberg::Type& columns) const {
    return Read(table, {key, keys, arrow::NullArray(1), &places}, columns);
  }

  // How many rows the tails have brought, including those that they have since replaced.
  int64_t row_count() const { return std::ssize(is_live_); }

 private:
  // Is given a live row with a sought key: its task, its batch, its number in that, and the index of its key.
  using Visit = std::function<void(const FileTask&, const FileRows&, int32_t row, size_t key)>;
  // Rows to look for.
  struct Sought {
    iceberg::Type key;           // The columns that they are known by.
    std::span<const Key> keys;   // Sorted and distinct.
    const arrow::Array& firsts;  // Values of the first of those columns, among which are all the sought ones.
    const ReplacedRows* within;  // If not null, the snapshot has such rows only at these positions.
  };

  void AddRows(const FoldedChanges& folded);
  void Upsert(const Table& table, const WriterSchema& schema, const PendingChanges& changes,
              const ReplacedRows* replaced);
  void DeleteOneEach(const Table& table, const arrow::RecordBatch& rows);
  StoredRows Read(const Table& table, const Sought& sought, const iceberg::Type& columns) const;
  void Find(const Table& table, const Sought& sought, const iceberg::Type& columns, const Visit& visit) const;
  std::vector<DeleteFilter> DeletesFor(const std::string& path) const;
  std::vector<FileTask> OwnTasks(const Table& table) const;

  std::vector<BatchPtr> rows_;    // The tails' rows, which are numbered from 0 through all batches.
  std::vector<uint8_t> is_live_;  // For each of those, 0 once it has been replaced or deleted.
  bool hides_snapshot_ = false;   // Whether a tail has truncated the table.

  iceberg::Type key_ = iceberg::Type::Struct({});
  // Each changed key, with 2 more than the number of its last row as its rank, or 1 if it has had no row.
  DeletedKeys changed_keys_{DeletedKeys::Sizing()};
  // The same keys as columns, and a faster lookup for scans that is made of those if they are dense integers.
  std::vector<BatchPtr> changed_key_values_;
  mutable Once<std::optional<DeletedKeys>> dense_keys_;
  bool may_replace_ = false;  // Whether the snapshot may have a row with a changed key.
  std::vector<std::shared_ptr<const ReplacedRows>> replaced_;
  std::map<std::string, iceberg::Bitmap> deleted_;  // In a table without a key, the deleted positions by data file.
};

}  // namespace meltrun::table
