#pragma once

#include "connectors/postgres/scope.h"
#include "table/table.h"

// Handles mirrors that meltrun's first release wrote. Those have a TableDefinition but no MirrorNotes.
namespace meltrun::ingest::postgres {

// Returns the scaled columns (see numbers.h) that stay strings because the first release stored them so. `table` may be
// any existing table.
std::set<std::string> NumbersStoredAsText(const table::Table& table, const TableMapping& now);

// Returns why a mirror of the first release must be copied once more to be correct, or nothing if it need not be. This
// may scan some of the table's columns.
std::optional<std::string> WhyUpgradeCopies(const table::Table& table, const TableMapping& now);

}  // namespace meltrun::ingest::postgres
