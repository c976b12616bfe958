#pragma once

#include <map>
#include <vector>

#include "base/arrow.h"
#include "iceberg/type.h"
#include "table/keys.h"
#include "table/write/renames.h"

namespace meltrun::table {

// A sequence of inserts, updates and deletes for one table. Columns are matched to the table's by name.
struct ChangeBatch {
  static constexpr int32_t kNone = -1;

  // One change: deletes the row that has an old key, upserts a new row, or does both.
  struct Step {
    int32_t old_key = kNone;  // An index into `old_keys`.
    int32_t row = kNone;      // An index into `rows`.
  };

  // Marks a row that keeps its old value in some column. What `rows` holds in that column is ignored.
  struct Unchanged {
    int32_t row;         // An index into `rows`.
    bool needs_old_row;  // If there is no old row: true throws LostValue, and false makes the value null.
    int64_t offset = 0;  // The offset of the row's record in `stream`.
    // A static error that says why the old row is needed. Null if the column holds a placeholder for a large value.
    const Error* reason = nullptr;
  };

  bool truncates = false;  // Removes all of the table's rows before the steps are applied.
  BatchPtr rows;
  // The keys that the steps delete. In a table without a key, all `rows` are appended, and this is either null or whole
  // rows, of which one copy each is deleted.
  BatchPtr old_keys;
  std::vector<Step> steps;                                  // In order. Empty for a table without a key.
  std::map<std::string, std::vector<Unchanged>> unchanged;  // By column name.
  std::string stream;                                       // The name of the source stream that the changes came from.
  std::vector<int32_t> new_rows;  // Indexes of some `rows` whose keys are known to have had no row before.
  // For each row, a hash of its position in the source. Empty unless rows are sampled by position.
  std::vector<uint64_t> position_hashes;
  int64_t truncated_at_us = 0;  // The source's time of the truncation, if that is known.

  // Upserts each of `rows`. The batch's old keys, of which it has none, are of the columns `key`.
  static ChangeBatch Upserts(const BatchPtr& rows, const std::vector<std::string>& key);

  // The number of changes: the steps, or in a table without a key, the rows that are appended or deleted.
  int64_t size() const {
    return steps.empty() ? rows->num_rows() + (old_keys ? old_keys->num_rows() : 0) : std::ssize(steps);
  }
};
using ChangesPtr = std::shared_ptr<const ChangeBatch>;

// The net effect of a sequence of changes: for each key, only its last version.
struct FoldedChanges {
  // Where to find a key's final value in one column. If both indexes are kNone, the value is null.
  struct Origin {
    int32_t row = ChangeBatch::kNone;         // An index into `rows`.
    int32_t stored_key = ChangeBatch::kNone;  // An index into `keys`: the value is in that key's stored row.
    // The first change that requires the value to exist, and its batch. Null if no change does. `batch` points into
    // PendingChanges::batches, so an earlier batch has a lower address.
    const ChangesPtr* batch = nullptr;
    const ChangeBatch::Unchanged* change = nullptr;
  };

  Batches rows;                         // All new rows, including those that later changes replaced.
  std::vector<int32_t> surviving_rows;  // Ascending indexes of the `rows` to write.

  std::vector<Key> keys;                  // Every key that was changed, sorted.
  std::vector<int32_t> row_of_key;        // For each key, its last version in `rows`, or kNone if it ends deleted.
  BatchPtr key_values;                    // The key columns, with repeats. Without a key, the whole rows to delete.
  std::vector<int32_t> value_of_key;      // For each key, a row of `key_values` that has it.
  std::vector<int32_t> replacing_values;  // The subset of `value_of_key` for which the table may have an old row.
  // For each row of `key_values`, the index of its key. It is kNone for one that no step uses, and for an old key that
  // its step keeps. Empty unless it was asked for, or there are `origins`.
  std::vector<int32_t> key_of_value;

  // For each column that some row left unchanged, by name: the origin of each key's value.
  std::map<std::string, std::vector<Origin>> origins;
};

// The changes that wait for a commit. They refer to rows by key and not by position, so no other commit can invalidate
// them. A copy shares the batches, which never change, so it is cheap and another thread may read it.
class PendingChanges {
 public:
  // Appends a batch. Runs of small batches are merged, since each batch has a fixed price in memory.
  void Add(ChangeBatch batch);
  // Converts the rows to another type now. Throws, changing nothing, if a value would be lost.
  void Convert(const iceberg::Type& row);
  // Removes a column's values from the rows.
  void DropColumn(const std::string& name);
  void RenameColumns(const Renames& renames);
  // Returns the net effect of the changes, with rows of type `row`. `key` is a struct of the key columns, and is empty
  // for a table without a key. The result points into this object.
  // With `numbers_keys`, it has FoldedChanges::key_of_value.
  FoldedChanges Fold(const iceberg::Type& row, const iceberg::Type& key, bool numbers_keys = false) const;
  // The values that the old keys of all batches have in a column, or nulls where they lack it.
  ArrayPtr OldValuesOf(const iceberg::Field& column) const;

  bool empty() const { return batches_.empty(); }
  // An estimate of the memory that the changes take, including what committing them will need.
  int64_t bytes() const { return bytes_; }
  const std::vector<ChangesPtr>& batches() const { return batches_; }
  // The number of changes, as ChangeBatch::size counts them.
  int64_t size() const { return size_; }
  // The changes from number `first` on, in whole batches until they take `bytes_max`.
  PendingChanges From(int64_t first, int64_t bytes_max = INT64_MAX) const;

 private:
  void Append(ChangesPtr batch);
  void MergeSmallBatches();
  std::vector<BatchPtr> Projected(BatchPtr ChangeBatch::* part, const iceberg::Type& type) const;

  // Follows each key through the steps to find where its final value of `column` comes from.
  std::vector<FoldedChanges::Origin> Trace(const std::string& column, const FoldedChanges& folded) const;

  bool truncates_ = false;
  std::vector<ChangesPtr> batches_;
  int64_t size_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace meltrun::table
