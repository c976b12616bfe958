#pragma once

#include <functional>

#include "table/table.h"

// Schema changes that Iceberg cannot make in metadata alone. Each rewrites data files, and commits the new schema
// together with them.
namespace meltrun::table {

// Edits a table's properties as part of a commit. It is applied to the version that each attempt builds on, so other
// writers' edits are kept.
using Annotate = std::function<void(Properties&)>;

// Changes the table's row type to `wanted` where Iceberg has no promotion for that, in one commit. Each such column is
// replaced by a new one of the same name, and the files that have values in it are rewritten. A new column whose
// initial default the metadata cannot hold is added by writing the default into every row. Throws, changing nothing, if
// a value would be lost.
//
// `known` is the row type that the caller last saw. `annotate` takes effect in the same commit.
void RetypeColumns(Table& table, const iceberg::Type& known, const iceberg::Type& wanted, const Annotate& annotate);

// Returns `row` without the initial defaults that the table's metadata cannot hold: those of nested columns, and all
// defaults before format version 3.
iceberg::Type WithStorableDefaults(iceberg::Type row, const Table& table);

// Fills the nulls of the column `kept` from the column `dropped`, and drops the latter, in one commit. Where both have
// a value, that of `kept` wins unless `prefers_dropped` is set.
void MergeTwoColumns(Table& table, const std::string& dropped, const std::string& kept, bool prefers_dropped,
                     const Annotate& annotate);

// A change to the values of some columns, in all rows.
struct ColumnEdit {
  std::vector<std::string> dropped;
  iceberg::Type edited = iceberg::Type::Struct({});  // The other columns that change, with their new types.
  std::function<BatchPtr(const BatchPtr&)> edit;
  Annotate annotate;
};

// Commits the edit that `plan` makes for the table's current version, and rewrites every file that has such a value.
// The table cannot be rolled back to before that. Returns false if the edit has no columns.
bool EditColumns(Table& table, const std::function<ColumnEdit()>& plan);

// Returns `table` with columns added and promoted to hold `row`. Throws ErrorKind::kOvertaken if another writer has
// changed a column to an incompatible type.
iceberg::TableMetadata Widened(iceberg::TableMetadata table, const iceberg::Type& row);

}  // namespace meltrun::table
