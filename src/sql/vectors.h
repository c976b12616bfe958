#pragma once

#include <duckdb.hpp>
#include <duckdb/function/table/arrow.hpp>

#include "table/read/file_reader.h"

namespace meltrun::sql {

duckdb::ArrowTableSchema Import(duckdb::ClientContext& context, const arrow::Schema& schema);

// Hands a scan's rows to DuckDB a vector at a time. Numbers are not copied, dictionaries stay dictionaries, and dead
// rows are left out by a selection.
class VectorFeed {
 public:
  VectorFeed(duckdb::ClientContext& context, duckdb::vector<duckdb::LogicalType> types);

  void Load(table::FileRows rows);
  bool is_drained() const { return arrow_.chunk_offset >= rows_; }
  // The live ones of the next rows, which may be none. Valid until the next call.
  duckdb::DataChunk& Next();

 private:
  struct Dictionary {
    std::shared_ptr<arrow::ArrayData> source;               // Null unless the column comes as indexes.
    duckdb::buffer_ptr<duckdb::VectorChildBuffer> strings;  // The source's, and then a null.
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
  duckdb::DataChunk converted_;  // With indexes in place of strings.
  duckdb::DataChunk chunk_;
};

}  // namespace meltrun::sql
