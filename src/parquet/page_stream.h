#pragma once

#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include "parquet/column_cursor.h"

namespace meltrun::parquet {

// Returns reader properties that turn on the verification of page checksums.
::parquet::ReaderProperties VerifyingProperties();

// Iterates over the pages of a column chunk that has one value per row. It verifies and decompresses each page, and
// separates its definition levels (which rows are null) from its encoded values.
class PageStream {
 public:
  PageStream(const ::parquet::FileMetaData& file, int row_group, int leaf, std::deque<PageRun> runs);

  const ::parquet::ColumnDescriptor& column() const { return column_; }

  // Returns the dictionary page if that has not been returned yet, and otherwise skips to the data page that holds
  // `row`. The page is valid until the next call.
  const ::parquet::Page& Advance(int64_t row);

  // These describe the current data page.
  RowRange rows() const { return rows_; }
  std::span<const uint8_t> encoded_values() const { return encoded_values_; }
  bool may_have_nulls() const { return may_have_nulls_; }
  // Consumes the definition levels of the page's next present.size() rows. Sets each flag to whether the row has a
  // value, and returns the number of values. Call it only if may_have_nulls().
  int TakePresence(std::span<uint8_t> present);

 private:
  void OpenRun(int64_t row);
  void ReadLevels(const ::parquet::DataPage& page);

  const ::parquet::ColumnDescriptor& column_;
  arrow::Compression::type codec_;
  bool always_compressed_;
  std::deque<PageRun> runs_;

  int64_t run_end_ = 0;
  int64_t wanted_row_ = 0;
  std::unique_ptr<::parquet::PageReader> reader_;
  std::shared_ptr<::parquet::Page> page_;
  RowRange rows_;
  std::span<const uint8_t> encoded_values_;
  bool may_have_nulls_ = false;
  ::parquet::LevelDecoder levels_;
  std::vector<int16_t> level_buffer_;
};

}  // namespace meltrun::parquet
