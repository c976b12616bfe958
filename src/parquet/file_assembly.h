#pragma once

#include <parquet/bloom_filter_writer.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>
#include <parquet/page_index.h>

#include "base/error.h"

namespace meltrun::parquet {

// The destination of one column chunk: its entry in the footer, and the writer of its pages.
struct ChunkOutput {
  ::parquet::ColumnChunkMetaDataBuilder* metadata = nullptr;
  std::unique_ptr<::parquet::PageWriter> pages;
};

// Assembles column chunks into a Parquet file, with page indexes, Bloom filters and a footer. It replaces the part of
// Arrow's writer that does this, so that a file can mix chunks from Arrow's encoders with chunks from EncodeChunk.
class FileAssembly final : public ::parquet::ParquetFileWriter::Contents {
 public:
  FileAssembly(std::shared_ptr<arrow::io::OutputStream> sink, std::shared_ptr<::parquet::schema::GroupNode> root,
               std::shared_ptr<::parquet::WriterProperties> properties);

  // Starts the chunk of the current row group's next leaf column, which Arrow's writer will then skip. The caller
  // writes the pages and closes the page writer.
  ChunkOutput NextChunk();
  // Returns the Bloom filter of `leaf` in the current row group, or null if that column has none.
  ::parquet::BloomFilter* bloom_filter(int leaf) const { return group_filters_[leaf]; }

  ::parquet::RowGroupWriter* AppendRowGroup() override;
  void Close() override;

  // Arrow's interface requires these. Those that do nothing are stubs, which meltrun's way of writing does not rely on.
  ::parquet::RowGroupWriter* AppendBufferedRowGroup() override { return nullptr; }
  int64_t num_rows() const override { return 0; }
  int num_columns() const override { return schema_.num_columns(); }
  int num_row_groups() const override { return 0; }
  const std::shared_ptr<::parquet::WriterProperties>& properties() const override { return properties_; }
  void AddKeyValueMetadata(const std::shared_ptr<const arrow::KeyValueMetadata>&) override {}

  // Ends the current row group. Call it before the next AppendRowGroup, and before Close.
  void FinishRowGroup(int64_t rows);

 private:
  class Group;  // The writer of one row group.

  void CloseArrowColumn();

  std::shared_ptr<arrow::io::OutputStream> sink_;
  std::shared_ptr<::parquet::WriterProperties> properties_;
  std::unique_ptr<::parquet::FileMetaDataBuilder> footer_;
  std::unique_ptr<::parquet::PageIndexBuilder> page_indexes_;
  std::unique_ptr<::parquet::BloomFilterBuilder> bloom_filters_;
  ::parquet::RowGroupWriter group_writer_;
  ::parquet::RowGroupMetaDataBuilder* group_ = nullptr;
  std::vector<std::unique_ptr<::parquet::ColumnChunkMetaData>> chunks_;  // The current row group's, so far.
  std::vector<::parquet::BloomFilter*> group_filters_;
  std::shared_ptr<::parquet::ColumnWriter> arrow_column_;  // The column that Arrow is encoding, if any.
};

}  // namespace meltrun::parquet
