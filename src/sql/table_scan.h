#pragma once

#include <duckdb.hpp>

#include "base/error.h"
#include "iceberg/time_travel.h"
#include "table/table.h"

// meltrun's merge-on-read scan as a DuckDB table function.
namespace meltrun::sql {

inline constexpr const char* kScanName = "meltrun_scan";

duckdb::TableFunction BindTableScan(std::shared_ptr<const table::Table> table, iceberg::TableView view,
                                    duckdb::TableCatalogEntry& entry, duckdb::unique_ptr<duckdb::FunctionData>& bound);

// Tells scans whether they are joined, and has them deal their longest splits first where the order does not matter.
void RegisterScanPlanning(duckdb::DBConfig& config, int threads);

duckdb::vector<duckdb::LogicalType> SqlTypes(duckdb::ClientContext& context, iceberg::Type row);
// Row lineage, for a table that has it. `SELECT *` leaves these out.
duckdb::virtual_column_map_t VirtualColumns(const iceberg::TableMetadata& table);

// DuckDB passes on only the message of a foreign exception, so the hint goes into it.
template <class Work>
auto WithHints(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw duckdb::IOException(error.Explanation());
  }
}

}  // namespace meltrun::sql
