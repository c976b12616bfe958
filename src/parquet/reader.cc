#include "parquet/reader.h"

#include <arrow/io/interfaces.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>

#include "base/error.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

// Small enough for a few columns to stay in the processor's cache between decoding and use.
constexpr int64_t kBatchRows = 16'384;

class Input final : public arrow::io::RandomAccessFile {
 public:
  Input(BufferPtr tail, int64_t size, Reader::ReadRange read_range)
      : tail_(std::move(tail)), size_(size), read_range_(std::move(read_range)) {}

  arrow::Result<BufferPtr> ReadAt(int64_t offset, int64_t length, bool /*allow_short_read*/) override {
    const int64_t tail_start = size_ - tail_->size();
    if (offset >= tail_start) return arrow::SliceBufferSafe(tail_, offset - tail_start, length);
    return read_range_(offset, length);
  }
  arrow::Result<BufferPtr> ReadAt(int64_t offset, int64_t length) override { return ReadAt(offset, length, false); }
  using RandomAccessFile::ReadAt;
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  // Parquet reads by position only.
  arrow::Result<int64_t> Tell() const override { return NoCursor(); }
  arrow::Status Seek(int64_t /*position*/) override { return NoCursor(); }
  arrow::Result<int64_t> Read(int64_t /*length*/, void* /*out*/) override { return NoCursor(); }
  arrow::Result<BufferPtr> Read(int64_t /*length*/) override { return NoCursor(); }

 private:
  static arrow::Status NoCursor() { return arrow::Status::Invalid("a stored file has no cursor"); }

  BufferPtr tail_;
  int64_t size_;
  Reader::ReadRange read_range_;
};

pq::ReaderProperties FileProperties(int64_t footer_read_bytes = 0) {
  pq::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  if (footer_read_bytes > 8) properties.set_footer_read_size(footer_read_bytes);
  return properties;
}

pq::ArrowReaderProperties ArrowProperties() {
  pq::ArrowReaderProperties properties;
  properties.set_batch_size(kBatchRows);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(false);
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return properties;
}

// A writer falls back to plain pages when its dictionary grows too large, and Arrow would then have to hash them.
bool IsWhollyDictionaryEncoded(const pq::ColumnChunkMetaData& chunk) {
  const auto& pages = chunk.encoding_stats();
  return chunk.type() == pq::Type::BYTE_ARRAY && !pages.empty() && std::ranges::all_of(pages, [](const auto& kind) {
           return kind.page_type == pq::PageType::DICTIONARY_PAGE || kind.encoding == pq::Encoding::RLE_DICTIONARY ||
                  kind.encoding == pq::Encoding::PLAIN_DICTIONARY;
         });
}

}  // namespace

Reader::Reader(const BufferPtr& tail, int64_t file_size, ReadRange read_range)
    : input_(std::make_shared<Input>(tail, file_size, std::move(read_range))),
      footer_(pq::ParquetFileReader::Open(input_, FileProperties(tail->size()))->metadata()) {
  const pq::FileMetaData& metadata = *footer_.metadata();
  Check(pq::arrow::FromParquetSchema(metadata.schema(), ArrowProperties(), metadata.key_value_metadata(), &schema_));
}

BatchStream Reader::Read(size_t row_group, const std::vector<int>& columns,
                         const std::vector<int>& as_dictionaries) const {
  const pq::SchemaDescriptor& layout = *footer_.metadata()->schema();
  const auto group = footer_.metadata()->RowGroup(static_cast<int>(row_group));
  pq::ArrowReaderProperties properties = ArrowProperties();
  std::vector<int> leaves;
  for (int leaf = 0; leaf < layout.num_columns(); ++leaf) {
    const int column = layout.group_node()->FieldIndex(*layout.GetColumnRoot(leaf));
    if (!std::ranges::binary_search(columns, column)) continue;
    leaves.push_back(leaf);
    if (std::ranges::contains(as_dictionaries, column) && IsWhollyDictionaryEncoded(*group->ColumnChunk(leaf))) {
      properties.set_read_dictionary(leaf, true);
    }
  }
  auto file = Unwrap(pq::arrow::FileReader::Make(
      arrow::default_memory_pool(), pq::ParquetFileReader::Open(input_, FileProperties(), footer_.metadata()),
      properties));
  auto batches = Unwrap(file->GetRecordBatchReader({static_cast<int>(row_group)}, leaves));
  return [file = std::move(file), batches = std::move(batches), rows_left = group->num_rows()]() mutable {
    BatchPtr batch = Unwrap(batches->Next());
    if (batch) rows_left -= batch->num_rows();
    if (!batch && rows_left != 0) throw Error("a row group does not hold the rows that the footer says");
    return batch;
  };
}

}  // namespace meltrun::parquet
