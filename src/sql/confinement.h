#pragma once

#include <duckdb.hpp>

#include "table/table.h"

namespace meltrun::sql {

// Restricts DuckDB for users who may only read the tables: it spills a bounded amount, and runs only table functions
// that are known to be harmless. Turning off external access is not enough, as some functions and settings write files
// anyway.
void Confine(duckdb::DBConfig& config, const table::Environment& environment);
// Throws unless `statement` is a query, or the EXPLAIN of one, and calls only harmless table functions.
void RequireQuery(duckdb::SQLStatement& statement);

}  // namespace meltrun::sql
