#pragma once

#include <functional>

#include "table/table.h"

// Changes of schema that Iceberg cannot make in metadata alone. Each rewrites files, and commits with them.
namespace meltrun::table {

// Edits the properties of the version that a commit builds on, so that other writers' edits are kept.
using Annotate = std::function<void(Properties&)>;

// Changes column types in ways that Iceberg has no promotion for, in one commit: each such column is replaced by a new
// one of its name, and the files that hold values of it are rewritten. It also adds the columns whose initial default
// the table's metadata cannot hold, by writing the default into every row. Throws, changing nothing, if a value would
// be lost.
//
// `known` is the row type that the caller last saw, and `annotate` takes effect in the same commit.
void RetypeColumns(Table& table, const iceberg::Type& known, const iceberg::Type& wanted, const Annotate& annotate);

// `row` without the initial defaults that `table` cannot hold: those of nested columns, and all before format
// version 3.
iceberg::Type WithStorableDefaults(iceberg::Type row, const Table& table);

// Gives the column `kept` the values of the column `dropped` wherever it is null, and drops that one.
// Where both have a value, that of `kept` stays, unless it `prefers_dropped`.
void MergeTwoColumns(Table& table, const std::string& dropped, const std::string& kept, bool prefers_dropped,
                     const Annotate& annotate);

// The table's metadata with its schema widened to hold `row`. Throws if another writer has made that impossible.
iceberg::TableMetadata Widened(iceberg::TableMetadata table, const iceberg::Type& row);

}  // namespace meltrun::table
