#pragma once

#include <deque>
#include <memory>

#include "base/extent.h"
#include "base/row_cursor.h"
#include "parquet/footer.h"

namespace meltrun::parquet {

// Decodes one top-level column of one row group. It only moves forwards.
class ColumnCursor {
 public:
  virtual ~ColumnCursor() = default;
  // Returns the values of `rows`. `needed` is empty or has a flag for each row; a row whose flag is 0 may get any valid
  // value.
  virtual ArrayPtr Read(RowRange rows, std::span<const uint8_t> needed) = 0;
};

// Consecutive pages of a column chunk, fetched as one byte range. A run with only the dictionary page has no rows.
struct PageRun {
  RowRange rows;
  LazyBytes bytes;
};

// Whether OpenFlatColumn can decode a top-level primitive column into `type`.
bool IsFlat(const ::parquet::ColumnDescriptor& column, const arrow::DataType& type);

// Opens a column for which IsFlat holds. The cursor does not decompress pages that hold no requested row, nor wait for
// runs of such pages. With `compact`, strings may be returned dictionary-encoded, and decimals in 32 or 64 bits.
std::unique_ptr<ColumnCursor> OpenFlatColumn(const ::parquet::FileMetaData& file, int row_group, int leaf,
                                             DataTypePtr type, bool compact, std::deque<PageRun> runs);

}  // namespace meltrun::parquet
