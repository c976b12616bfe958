#pragma once

#include <duckdb.hpp>
#include <duckdb/function/table/arrow.hpp>

#include "table/read/file_reader.h"

namespace meltrun::sql {

// The types that the columns of `row` have in SQL.
duckdb::vector<duckdb::LogicalType> ImportTypes(duckdb::ClientContext& context, const iceberg::Type& row);

// Converts a scan's Arrow batches to DuckDB chunks, one vector's worth of rows at a time. Numbers are not copied,
// dictionary-encoded strings stay encoded, and deleted or filtered rows are left out by a selection vector.
class VectorFeed {
 public:
  VectorFeed(duckdb::ClientContext& context, duckdb::vector<duckdb::LogicalType> types);

  // Starts on the next batch, in place of the previous one.
  void Load(table::FileRows rows);
  // Whether Next has consumed the whole batch.
  bool is_drained() const { return arrow_.chunk_offset >= rows_; }
  // Consumes the batch's next rows and returns the live ones, which may be none. The chunk is valid until the next
  // call.
  duckdb::DataChunk& Next();

 private:
  // A column's Arrow dictionary and its DuckDB copy, which is reused for as long as batches share the dictionary.
  struct Dictionary {
    std::shared_ptr<arrow::ArrayData> source;               // Null unless the column is dictionary-encoded.
    duckdb::buffer_ptr<duckdb::VectorChildBuffer> strings;  // The strings of `source`, and then a null.
  };

  void Export(const arrow::RecordBatch& batch);

  duckdb::ClientContext& context_;
  duckdb::vector<duckdb::LogicalType> types_;
  std::vector<Dictionary> dictionaries_;
  SchemaPtr schema_;
  duckdb::ArrowTableSchema imported_;
  duckdb::ArrowScanLocalState arrow_;
  duckdb::idx_t rows_ = 0;
  std::vector<uint8_t> live_;
  duckdb::DataChunk converted_;  // Holds dictionary indexes in place of strings.
  duckdb::DataChunk chunk_;
};

}  // namespace meltrun::sql
