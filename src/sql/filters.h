#pragma once

#include <duckdb.hpp>
#include <duckdb/planner/table_filter.hpp>

#include "iceberg/predicate.h"

// Translates the filters that DuckDB pushes into a scan, including those derived from joins. DuckDB does not check them
// again, so the scan must enforce them.
namespace meltrun::sql {

// A DuckDB filter as an Iceberg predicate.
struct Translation {
  iceberg::Predicate predicate;  // Holds for every row that passes the filter.
  bool suffices = false;         // If false, the predicate may admit other rows too, so also use AddConditions.
};

Translation Translate(const duckdb::TableFilter& filter, const iceberg::Field& column);

// Appends `filter` on `column` to `conditions`, as expressions for DuckDB's executor. Optional filters are left out.
void AddConditions(const duckdb::TableFilter& filter, const duckdb::Expression& column,
                   duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& conditions);

}  // namespace meltrun::sql
