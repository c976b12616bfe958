#pragma once

#include <deque>
#include <memory>

#include "base/extent.h"
#include "base/row_cursor.h"

namespace parquet {
class ColumnDescriptor;
class FileMetaData;
}  // namespace parquet

namespace meltrun::parquet {

// One top-level column of one row group. It only moves forwards.
class ColumnCursor {
 public:
  virtual ~ColumnCursor() = default;
  // As RowCursor::Read.
  virtual ArrayPtr Read(RowRange rows, std::span<const uint8_t> needed) = 0;
};

// Consecutive pages of a column chunk. A dictionary page by itself has no rows.
struct PageRun {
  RowRange rows;
  LazyBytes bytes;
};

// Whether OpenFlatColumn can decode a top-level primitive column into `type`.
bool IsFlat(const ::parquet::ColumnDescriptor& column, const arrow::DataType& type);

// Pages that hold no row asked for are not decompressed, and whole runs of them are not waited for. With `compact`,
// strings may come as one dictionary's indexes, and decimals in 32 or 64 bits.
std::unique_ptr<ColumnCursor> OpenFlatColumn(const ::parquet::FileMetaData& file, int row_group, int leaf,
                                             DataTypePtr type, bool compact, std::deque<PageRun> runs);

}  // namespace meltrun::parquet
