#pragma once

#include <memory>
#include <vector>

#include "base/row_cursor.h"
#include "parquet/pages.h"

namespace meltrun::parquet {

// An open Parquet file. Several threads may read it at once, each with its own cursor.
class Reader {
 public:
  // The columns and rows to read.
  struct Request {
    std::vector<int> columns;     // Indexes into schema(). There may be none.
    Extent starts{0, INT64_MAX};  // Only row groups that start in this byte range are read.
    Pruning pruning;
    bool compact = false;        // Allows dictionary-encoded strings, and decimals in 32 or 64 bits.
    std::vector<RowRange> rows;  // Ascending. If not empty, rows outside these ranges may be skipped.
  };

  // Parses the footer. `tail` is the end of the file, already fetched; only bytes before it are requested from `fetch`.
  Reader(const BufferPtr& tail, int64_t file_size, FetchExtents fetch);

  const Footer& footer() const { return footer_; }
  const SchemaPtr& schema() const { return schema_; }

  // Returns a cursor, and starts fetching its first bytes at once. The cursor must not be used after the reader is
  // destroyed.
  std::unique_ptr<RowCursor> Read(Request request) const;

 private:
  class Cursor;

  FetchExtents fetch_;
  Footer footer_;
  SchemaPtr schema_;
};

}  // namespace meltrun::parquet
