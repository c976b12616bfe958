#pragma once

#include <map>
#include <vector>

#include "base/arrow.h"
#include "iceberg/type.h"
#include "table/keys.h"

namespace meltrun::table {

// Changes to rows, in order. Columns go by name.
struct ChangeBatch {
  static constexpr int32_t kNone = -1;

  // Removes the row with an old key, puts a new row in place of any with its key, or both.
  struct Step {
    int32_t old_key = kNone;
    int32_t row = kNone;
  };

  // A row that leaves a column as it was. Its own value there means nothing.
  struct Unchanged {
    int32_t row;
    bool needs_old_row;  // Otherwise the value is null without one.
    int64_t offset = 0;  // Of its record in `stream`.
    // A static error that says why the old row is needed. Null if the column holds a placeholder for a large value.
    const Error* reason = nullptr;
  };

  bool truncates = false;  // Before the steps.
  BatchPtr rows;
  // To a table without a key every row is appended. There this is null, or whole rows: one copy of each is removed.
  BatchPtr old_keys;
  std::vector<Step> steps;                                  // Empty for such a table.
  std::map<std::string, std::vector<Unchanged>> unchanged;  // By column.
  std::string stream;
  std::vector<int32_t> new_rows;  // Some whose keys are known to have had no row.
};

// The net effect of some changes.
struct FoldedChanges {
  // Where a key's last value of some column is. With neither place it is null.
  struct Origin {
    int32_t row = ChangeBatch::kNone;
    int32_t stored_key = ChangeBatch::kNone;  // In the table's row with this one of `keys`.
    // The first change that needs it to exist, if one does.
    const ChangeBatch* batch = nullptr;
    const ChangeBatch::Unchanged* change = nullptr;
  };

  Batches rows;
  std::vector<int32_t> surviving_rows;  // Ascending.

  std::vector<Key> keys;                  // Every key that was touched, sorted.
  std::vector<int32_t> row_of_key;        // Its last version among `rows`, or kNone if it ended deleted.
  BatchPtr key_values;                    // The key columns, with repeats. Or whole rows to remove.
  std::vector<int32_t> value_of_key;      // A row of `key_values` that has it.
  std::vector<int32_t> replacing_values;  // Those of `value_of_key` whose keys the table may have a row of.
  std::map<std::string, std::vector<Origin>> origins;  // For each key, of the columns that some row left unchanged.
};

// The changes that wait for a commit. They hold keys and no positions, so that no other commit can outdate them.
class PendingChanges {
 public:
  void Add(ChangeBatch batch);
  // Converts the rows to another type now, so that a value which would be lost throws here. Then nothing changes.
  void Convert(const iceberg::Type& row);
  // Removes a column's values from the rows.
  void DropColumn(const std::string& name);
  // `key` is a struct of some of `row`'s columns, or of none.
  FoldedChanges Fold(const iceberg::Type& row, const iceberg::Type& key) const;

  bool empty() const { return batches_.empty(); }
  int64_t bytes() const { return bytes_; }
  const std::vector<ChangeBatch>& batches() const { return batches_; }

 private:
  std::vector<BatchPtr> Projected(BatchPtr ChangeBatch::* part, const iceberg::Type& type) const;

  std::vector<FoldedChanges::Origin> Trace(const std::string& column, const FoldedChanges& folded,
                                           std::span<const int32_t> key_of_value) const;

  bool truncates_ = false;
  std::vector<ChangeBatch> batches_;
  int64_t bytes_ = 0;
};

}  // namespace meltrun::table
