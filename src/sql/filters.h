#pragma once

#include <duckdb.hpp>
#include <duckdb/planner/table_filter.hpp>

#include "iceberg/predicate.h"

// The filters that DuckDB pushes into a scan, those that it derives from joins included.
namespace meltrun::sql {

// A predicate for pruning, which holds for every row that passes the filter and may hold for more.
iceberg::Predicate ForPruning(const duckdb::TableFilter& filter, const iceberg::Field& column);

// Adds the conditions that the scan must enforce: DuckDB does not check them again.
void AddRequired(const duckdb::TableFilter& filter, const duckdb::Expression& column,
                 duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& conditions);

}  // namespace meltrun::sql
