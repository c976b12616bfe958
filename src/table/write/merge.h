#pragma once

#include "table/read/plan.h"
#include "table/write/fill_in.h"
#include "table/write/merge_rule.h"
#include "table/write/tombstones.h"

// Applies a MergeRule. It turns changes into plain upserts and deletes, so that commits and readers know of no rule.
namespace meltrun::table {

// What Merge needs to know about the table as it is before the changes.
struct MergeContext {
  const Table& table;
  iceberg::Type row;  // The table's row type.
  iceberg::Type key;  // A struct of the key columns, which are the same in all versions of a row.
  const MergeRule& rule;
  // Reads some columns of the rows that have these sorted keys, which are of MergeRule::RowKey.
  std::function<StoredRows(std::span<const Key> keys, const iceberg::Type& columns)> read;
  // The tasks that may have rows which match a condition.
  std::function<std::vector<FileTask>(const iceberg::Predicate&)> tasks;
  // See Tombstones::Read.
  std::function<std::vector<Tombstone>(std::span<const Key> keys)> read_tombstones;
};

struct MergeResult {
  ChangeBatch changes;  // By MergeRule::RowKey. They leave no value unchanged.
  TombstoneMap tombstones;
};

// The old keys of `changes` have the rule's version column and time column too. A delete without a version takes that
// of the row which it finds. Throws LostValue if an unchanged value cannot be found.
MergeResult Merge(const PendingChanges& changes, const MergeContext& context);

// IsCurrentRow and DeletesAt are for a rule that keeps old rows.

// A condition on `row` that the rows meet which are neither deleted nor replaced.
inline iceberg::Predicate IsCurrentRow(const MergeRule& rule, const iceberg::Type& row) {
  return {iceberg::Predicate::Op::kIsNull, row.Child(rule.end_column())->id};
}
// Changes that delete each of `keys` at one time.
ChangeBatch DeletesAt(int64_t time_us, const BatchPtr& keys, const MergeRule& rule);

}  // namespace meltrun::table
