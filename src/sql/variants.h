#pragma once

#include <duckdb.hpp>

#include "iceberg/type.h"

// Variants pass between Arrow and DuckDB as BLOBs, in the form that iceberg/variant.h describes. In SQL they are of
// DuckDB's type VARIANT.
namespace meltrun::sql {

// Returns `imported`, which is what DuckDB makes of the Arrow type for `type`, with VARIANT where that has a variant.
duckdb::LogicalType WithVariants(const duckdb::LogicalType& imported, const iceberg::Type& type);
// Returns `type` with BLOB in place of each VARIANT.
duckdb::LogicalType WithoutVariants(const duckdb::LogicalType& type);
// Turns the binaries of `exported` into variants where `type` has a VARIANT.
void RestoreVariants(iceberg::Type& exported, const duckdb::LogicalType& type);

// Converts `count` rows of `from` into `to`, a new vector. Their types may differ only in BLOB against VARIANT.
void ConvertVariants(duckdb::Vector& from, duckdb::Vector& to, duckdb::idx_t count);

}  // namespace meltrun::sql
