#pragma once

#include <duckdb.hpp>
#include <duckdb/planner/table_filter.hpp>

#include "iceberg/predicate.h"

// The filters that DuckDB pushes into a scan, those that it derives from joins included. It does not check them again.
namespace meltrun::sql {

struct Translation {
  iceberg::Predicate predicate;  // Holds for every row that passes the filter.
  bool suffices = false;         // Otherwise it may let more through, and the filter must be applied as well.
};

Translation Translate(const duckdb::TableFilter& filter, const iceberg::Field& column);

// Adds the filter as conditions for DuckDB's executor.
void AddConditions(const duckdb::TableFilter& filter, const duckdb::Expression& column,
                   duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& conditions);

}  // namespace meltrun::sql
