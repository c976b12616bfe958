#pragma once

#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include "parquet/column_cursor.h"

namespace meltrun::parquet {

::parquet::ReaderProperties VerifyingProperties();

// The pages of a column that has one value a row, decompressed and checked, with their nulls told from their values.
class PageStream {
 public:
  PageStream(const ::parquet::FileMetaData& file, int row_group, int leaf, std::deque<PageRun> runs);

  const ::parquet::ColumnDescriptor& column() const { return column_; }

  // The dictionary page if it is still to come, and otherwise the page that holds `row`. Valid until the next call.
  const ::parquet::Page& Advance(int64_t row);

  // Of the present data page.
  RowRange rows() const { return rows_; }
  std::span<const uint8_t> encoded_values() const { return encoded_values_; }
  bool may_have_nulls() const { return may_have_nulls_; }
  // Sets a flag for each of its next rows that has a value, and returns their number. Only if it may have nulls.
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
