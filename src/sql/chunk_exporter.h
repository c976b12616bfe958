#pragma once

#include <duckdb.hpp>

#include "base/arrow.h"
#include "iceberg/type.h"

namespace meltrun::sql {

// Converts DuckDB's chunks to Arrow batches. Each column gets the nearest type that Iceberg has too, or else is text.
class ChunkExporter {
 public:
  ChunkExporter(duckdb::ClientContext& context, const duckdb::vector<duckdb::LogicalType>& types,
                const duckdb::vector<std::string>& names);

  // The type of the batches.
  iceberg::Type RowType() const;
  BatchPtr Export(duckdb::DataChunk& chunk);

 private:
  duckdb::ClientContext& context_;
  duckdb::ClientProperties properties_;
  duckdb::vector<duckdb::LogicalType> types_;
  duckdb::vector<duckdb::LogicalType> exported_types_;  // `types_` with BLOB for VARIANT.
  SchemaPtr schema_;
};

// Whether the type is an integer that no long can hold. It is exported as a decimal.
bool IsWideInteger(const duckdb::LogicalType& type);

}  // namespace meltrun::sql
