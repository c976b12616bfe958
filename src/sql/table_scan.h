#pragma once

#include <duckdb.hpp>

#include "base/error.h"
#include "table/live/table_reader.h"

// meltrun's merge-on-read scan as a DuckDB table function.
namespace meltrun::sql {

// The name of the table function, as it appears in query plans.
inline constexpr const char* kScanName = "meltrun_scan";

// Returns the table function that scans `table` at `view`, and sets `bound` to its bind data.
duckdb::TableFunction BindTableScan(table::LiveTable table, iceberg::TableView view, duckdb::TableCatalogEntry& entry,
                                    duckdb::unique_ptr<duckdb::FunctionData>& bound);

// Registers optimizer hooks. One turns on distinct-value estimates in queries with three or more scans. The other makes
// a scan hand out its longest splits first where the order of rows does not matter.
void RegisterScanPlanning(duckdb::DBConfig& config, int threads);

// Returns the DuckDB type of each column of `row`. A column of an opaque type appears as a BLOB.
duckdb::vector<duckdb::LogicalType> SqlTypes(duckdb::ClientContext& context, iceberg::Type row);
// Returns the columns that `SELECT *` leaves out: the row lineage columns, if the table's format version has them.
duckdb::virtual_column_map_t VirtualColumns(const iceberg::TableMetadata& table);

// Runs `work`, and rethrows an Error as a DuckDB exception with the hint in its message. DuckDB would drop the hint.
template <class Work>
auto WithHints(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw duckdb::IOException(error.Explanation());
  }
}

}  // namespace meltrun::sql
