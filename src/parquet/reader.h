#pragma once

#include <memory>
#include <vector>

#include "base/row_cursor.h"
#include "parquet/pages.h"

namespace meltrun::parquet {

// An open file. Threads may read it at the same time.
class Reader {
 public:
  struct Request {
    std::vector<int> columns;     // Indexes into schema(). There may be none.
    Extent starts{0, INT64_MAX};  // Only the row groups that start here.
    Pruning pruning;
    bool compact = false;        // Strings may come as a dictionary's indexes, and decimals in 32 or 64 bits.
    std::vector<RowRange> rows;  // Ascending. If there are any, the others may be skipped.
  };

  // `tail` is the end of the file, fetched already. Whatever lies within it costs no further request.
  Reader(const BufferPtr& tail, int64_t file_size, FetchExtents fetch);

  const Footer& footer() const { return footer_; }
  const SchemaPtr& schema() const { return schema_; }

  // Asks for the first bytes at once. The cursor must not be used once the reader is gone.
  std::unique_ptr<RowCursor> Read(Request request) const;

 private:
  class Cursor;

  FetchExtents fetch_;
  Footer footer_;
  SchemaPtr schema_;
};

}  // namespace meltrun::parquet
