#pragma once

#include <optional>

#include "table/table.h"

// Cardinality estimates, by which DuckDB orders joins. `snapshot` is null for a table that has none yet.
namespace meltrun::sql {

// Estimates the number of rows from the snapshot's summary, without any I/O. Returns nullopt if the summary does not
// say.
std::optional<int64_t> GuessRows(const iceberg::Snapshot* snapshot);
// Estimates the number of distinct values of an integer or date column from its bounds, which reads every manifest.
// Returns nullopt for other types, or if no file has bounds.
std::optional<int64_t> GuessDistinctValues(const table::Table& table, const iceberg::Snapshot* snapshot,
                                           const iceberg::Field& column);

}  // namespace meltrun::sql
