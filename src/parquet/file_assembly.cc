#include "parquet/file_assembly.h"

#include <arrow/io/interfaces.h>

namespace meltrun::parquet {

namespace pq = ::parquet;

// Arrow's writer asks only for the next column and its number.
class FileAssembly::Group final : public pq::RowGroupWriter::Contents {
 public:
  explicit Group(FileAssembly& file) : file_(file) {}

  pq::ColumnWriter* NextColumn() override {
    auto [metadata, pages] = file_.NextChunk();
    file_.arrow_column_ = pq::ColumnWriter::Make(metadata, std::move(pages), file_.properties_.get(),
                                                 file_.bloom_filter(current_column()));
    return file_.arrow_column_.get();
  }
  int current_column() const override { return static_cast<int>(file_.chunks_.size()) - 1; }
  int num_columns() const override { return file_.num_columns(); }

  int64_t num_rows() const override { return 0; }
  pq::ColumnWriter* column(int) override { return nullptr; }
  void Close() override {}
  int64_t total_bytes_written() const override { return 0; }
  int64_t total_compressed_bytes() const override { return 0; }
  int64_t total_compressed_bytes_written() const override { return 0; }
  pq::RowGroupWriter::BufferedStats EstimatedBufferedStats() const override { return {}; }
  bool buffered() const override { return false; }

 private:
  FileAssembly& file_;
};

FileAssembly::FileAssembly(std::shared_ptr<arrow::io::OutputStream> sink, std::shared_ptr<pq::schema::GroupNode> root,
                           std::shared_ptr<pq::WriterProperties> properties)
    : Contents(std::move(root), nullptr),
      sink_(std::move(sink)),
      properties_(std::move(properties)),
      footer_(pq::FileMetaDataBuilder::Make(&schema_, properties_)),
      page_indexes_(pq::PageIndexBuilder::Make(&schema_)),
      bloom_filters_(pq::BloomFilterBuilder::Make(&schema_, properties_.get())),
      group_writer_(std::make_unique<Group>(*this)) {
  Check(sink_->Write("PAR1"));
}

pq::RowGroupWriter* FileAssembly::AppendRowGroup() {
  group_ = footer_->AppendRowGroup();
  page_indexes_->AppendRowGroup();
  bloom_filters_->AppendRowGroup();
  group_filters_.clear();
  for (int leaf = 0; leaf < num_columns(); ++leaf) group_filters_.push_back(bloom_filters_->CreateBloomFilter(leaf));
  return &group_writer_;
}

ChunkOutput FileAssembly::NextChunk() {
  CloseArrowColumn();
  const auto leaf = static_cast<int>(chunks_.size());
  pq::ColumnChunkMetaDataBuilder* metadata = group_->NextColumnChunk();
  chunks_.push_back(pq::ColumnChunkMetaData::Make(metadata->contents(), metadata->descr()));
  const auto& path = metadata->descr()->path();
  const auto codec_options = properties_->codec_options(path);
  return {metadata,
          pq::PageWriter::Open(sink_, properties_->compression(path), metadata, -1, -1, arrow::default_memory_pool(),
                               /*buffered_row_group=*/false, nullptr, nullptr, /*page_write_checksum_enabled=*/true,
                               page_indexes_->GetColumnIndexBuilder(leaf), page_indexes_->GetOffsetIndexBuilder(leaf),
                               codec_options ? *codec_options : pq::CodecOptions())};
}

void FileAssembly::CloseArrowColumn() {
  if (arrow_column_) std::exchange(arrow_column_, nullptr)->Close();
}

void FileAssembly::FinishRowGroup(int64_t rows) {
  CloseArrowColumn();
  int64_t bytes = 0;
  for (const auto& chunk : std::exchange(chunks_, {})) bytes += chunk->total_uncompressed_size();
  group_->set_num_rows(rows);
  std::exchange(group_, nullptr)->Finish(bytes);
}

// Arrow's writer also calls this when it is destroyed, perhaps in the middle of a row group.
void FileAssembly::Close() {
  if (group_ != nullptr || file_metadata_) return;
  footer_->SetIndexLocations(pq::IndexKind::kBloomFilter, bloom_filters_->WriteTo(sink_.get()));
  page_indexes_->Finish();
  const auto written = page_indexes_->WriteTo(sink_.get());
  footer_->SetIndexLocations(pq::IndexKind::kColumnIndex, written.column_index_locations);
  footer_->SetIndexLocations(pq::IndexKind::kOffsetIndex, written.offset_index_locations);
  file_metadata_ = footer_->Finish();
  pq::WriteFileMetaData(*file_metadata_, sink_.get());
}

}  // namespace meltrun::parquet
