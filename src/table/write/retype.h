#pragma once

#include <functional>

#include "table/table.h"

namespace meltrun::table {

// Edits the properties of the version that a commit builds on, so that other writers' edits are kept.
using Annotate = std::function<void(Properties&)>;

// Changes column types in ways that Iceberg has no promotion for, in one commit: each such column is replaced by a new
// one of its name, and the files that hold values of it are rewritten. Throws, changing nothing, if a value would be
// lost.
//
// `known` is the row type that the caller last saw, and `annotate` takes effect in the same commit.
void RetypeColumns(Table& table, const iceberg::Type& known, const iceberg::Type& wanted, const Annotate& annotate);

// The table's metadata with its schema widened to hold `row`. Throws if another writer has made that impossible.
iceberg::TableMetadata Widened(iceberg::TableMetadata table, const iceberg::Type& row);

}  // namespace meltrun::table
