#pragma once

#include <functional>
#include <span>

#include "base/error.h"
#include "table/write/pending.h"

// Completes changed rows with values from the table's stored rows. That is needed where a change leaves a column
// unchanged, and where a writer has only some of the table's columns.
namespace meltrun::table {

// The table's stored rows for some keys.
struct StoredRows {
  BatchPtr rows;
  std::vector<int32_t> row_of_key;  // For each key, an index into `rows`, or ChangeBatch::kNone.

  // The result of seeking that many keys in an empty table.
  static StoredRows None(size_t keys, const iceberg::Type& columns);
};

// What FillIn needs to know about the table.
struct FillContext {
  iceberg::Type row;  // The table's row type.
  iceberg::Type key;  // A struct of the key columns.
  // Columns that belong to other writers. No change touches them, and a deleted row stays as long as one has a value.
  std::vector<std::string> foreign;
  // Reads some columns of the stored rows that have these sorted keys.
  std::function<StoredRows(std::span<const Key> keys, const iceberg::Type& columns)> read;

  // Whether FillIn has anything to do for these changes.
  bool IsNeededFor(const FoldedChanges& folded) const {
    return !folded.keys.empty() && (!folded.origins.empty() || !foreign.empty());
  }
};

// The names of the columns of `table_row` that `writer_row` does not have. See FillContext::foreign.
std::vector<std::string> ColumnsLackedBy(const iceberg::Type& writer_row, const iceberg::Type& table_row);

// Thrown when a change leaves a value unchanged, or deletes a row, that neither the table nor an earlier change has.
// `stream` and `offset` identify the change's record, so that the records before it can still be committed.
struct LostValue : Error {
  LostValue(const Error& error, std::string in_stream, int64_t at_offset)
      : Error(error), stream(std::move(in_stream)), offset(at_offset) {}

  std::string stream;
  int64_t offset;
};

// The reason of a LostValue for a placeholder in `column`. Its change's key is in row `row` of `keys`, of type `key`.
Error LackOfValue(const iceberg::Field& column, const iceberg::Type& key, const arrow::RecordBatch& keys, int32_t row);

// Returns the same changes with complete rows. Throws LostValue if an unchanged value cannot be found.
FoldedChanges FillIn(const FoldedChanges& folded, const FillContext& context);

}  // namespace meltrun::table
