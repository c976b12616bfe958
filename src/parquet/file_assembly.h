#pragma once

#include <parquet/bloom_filter_writer.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>
#include <parquet/page_index.h>

#include "base/error.h"

namespace meltrun::parquet {

// Where the pages of one column chunk go.
struct ChunkOutput {
  ::parquet::ColumnChunkMetaDataBuilder* metadata = nullptr;
  std::unique_ptr<::parquet::PageWriter> pages;
};

// Puts column chunks together into a file with its indexes and footer. It stands in for the part of Arrow's writer that
// does so, which would let no one else encode a column.
class FileAssembly final : public ::parquet::ParquetFileWriter::Contents {
 public:
  FileAssembly(std::shared_ptr<arrow::io::OutputStream> sink, std::shared_ptr<::parquet::schema::GroupNode> root,
               std::shared_ptr<::parquet::WriterProperties> properties);

  // Takes the next leaf of the present row group away from Arrow's writer. The caller closes its pages.
  ChunkOutput NextChunk();
  // Of the present row group. Null unless the leaf has one.
  ::parquet::BloomFilter* bloom_filter(int leaf) const { return group_filters_[leaf]; }

  ::parquet::RowGroupWriter* AppendRowGroup() override;
  void Close() override;

  ::parquet::RowGroupWriter* AppendBufferedRowGroup() override { return nullptr; }
  int64_t num_rows() const override { return 0; }
  int num_columns() const override { return schema_.num_columns(); }
  int num_row_groups() const override { return 0; }
  const std::shared_ptr<::parquet::WriterProperties>& properties() const override { return properties_; }
  void AddKeyValueMetadata(const std::shared_ptr<const arrow::KeyValueMetadata>&) override {}

  // Before the next one is appended, and before closing.
  void FinishRowGroup(int64_t rows);

 private:
  class Group;

  void CloseArrowsColumn();

  std::shared_ptr<arrow::io::OutputStream> sink_;
  std::shared_ptr<::parquet::WriterProperties> properties_;
  std::unique_ptr<::parquet::FileMetaDataBuilder> footer_;
  std::unique_ptr<::parquet::PageIndexBuilder> page_indexes_;
  std::unique_ptr<::parquet::BloomFilterBuilder> bloom_filters_;
  ::parquet::RowGroupWriter group_writer_;
  ::parquet::RowGroupMetaDataBuilder* group_ = nullptr;
  std::vector<std::unique_ptr<::parquet::ColumnChunkMetaData>> chunks_;  // Of that group so far.
  std::vector<::parquet::BloomFilter*> group_filters_;
  std::shared_ptr<::parquet::ColumnWriter> arrows_column_;
};

}  // namespace meltrun::parquet
