#pragma once

#include <duckdb.hpp>

namespace meltrun::sql {

// Registers the table functions snapshots(TABLE) and files(TABLE). They give what the commands `meltrun table
// snapshots` and `meltrun table files` do, for the committed version of the table that the query sees.
void RegisterListingFunctions(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql
