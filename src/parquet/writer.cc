#include "parquet/writer.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <arrow/extension/parquet_variant.h>
#include <arrow/extension/uuid.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_writer.h>

#include "base/ahead.h"
#include "base/error.h"
#include "parquet/chunk_encoder.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

arrow::Compression::type CodecNamed(const std::string& name) {
  using arrow::Compression;
  static const std::map<std::string, Compression::type> kCodecs = {
      {"zstd", Compression::ZSTD},     {"snappy", Compression::SNAPPY},     {"gzip", Compression::GZIP},
      {"brotli", Compression::BROTLI}, {"none", Compression::UNCOMPRESSED}, {"uncompressed", Compression::UNCOMPRESSED},
      {"lz4", Compression::LZ4},       {"lz4_raw", Compression::LZ4}};
  const auto codec = kCodecs.find(absl::AsciiStrToLower(name));
  if (codec != kCodecs.end()) return codec->second;
  throw Error(fmt::format("\"{}\" is not a Parquet codec", name),
              "Set write.parquet.compression-codec to zstd, snappy, gzip, lz4, brotli or uncompressed.");
}

// Arrow annotates a Parquet column as a UUID or a variant only if its type is the extension type.
FieldPtr WithExtensionType(const FieldPtr& field) {
  if (IsVariant(*field)) return field->WithType(arrow::extension::variant(field->type()));
  return IsUuid(*field) ? field->WithType(arrow::extension::uuid()) : field;
}

// A dictionary pays when values repeat often. Otherwise building it costs time and the file grows.
bool RepeatsOften(const std::vector<BatchPtr>& batches, int column, int64_t rows) {
  constexpr int64_t kSampleSize = 1024;
  const int64_t stride = std::max<int64_t>(1, rows / kSampleSize);
  absl::flat_hash_set<std::string_view> distinct;
  int64_t sampled = 0;
  int64_t row = 0;
  for (const BatchPtr& batch : batches) {
    const ArrayPtr values = batch->column(column);
    for (; row < values->length(); row += stride) {
      if (values->IsNull(row)) continue;
      distinct.insert(BytesAt(*values, row));
      ++sampled;
    }
    row -= values->length();
  }
  // By the birthday problem, n draws from d values repeat about n * n / 2d times.
  const int64_t repeats = sampled - std::ssize(distinct);
  const int64_t estimate = repeats * 2 > sampled ? std::ssize(distinct) : sampled * sampled / (2 * repeats + 1);
  return estimate * 8 <= rows;
}

}  // namespace

void RequireCodec(const std::string& name) { CodecNamed(name); }

class Writer::Output final : public arrow::io::OutputStream {
 public:
  explicit Output(Sink sink) : sink_(std::move(sink)) {}

  // Page headers are tiny, so writes are gathered before they reach the sink.
  arrow::Status Write(const void* data, int64_t size) override {
    gathered_.append(static_cast<const char*>(data), size);
    position_ += size;
    if (std::ssize(gathered_) >= 256 * kKiB) Drain();
    return arrow::Status::OK();
  }
  void Drain() {
    if (sink_) sink_(gathered_);
    gathered_.clear();
  }
  // Parquet's writer finishes the file when it is destroyed, which must not happen to an abandoned one.
  void Disconnect() { sink_ = nullptr; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

 private:
  Sink sink_;
  std::string gathered_;
  int64_t position_ = 0;
};

Writer::Writer(SchemaPtr schema, WriteOptions options, Sink sink)
    : schema_(std::move(schema)), options_(std::move(options)), output_(std::make_shared<Output>(std::move(sink))) {}

Writer::~Writer() { output_->Disconnect(); }

void Writer::Write(const BatchPtr& batch) {
  for (int64_t row = 0; row < batch->num_rows();) {
    waiting_.push_back(SliceOf(batch, row, options_.row_group_rows - waiting_rows_));
    row += waiting_.back()->num_rows();
    waiting_rows_ += waiting_.back()->num_rows();
    waiting_bytes_ += BytesOf(*waiting_.back());
    if (waiting_rows_ >= options_.row_group_rows || waiting_bytes_ >= options_.row_group_bytes) WriteRowGroup();
  }
}

Footer Writer::Close() {
  if (waiting_rows_ > 0) WriteRowGroup();
  if (!file_) Open();
  Check(file_->Close());
  output_->Drain();
  return Footer(file_->metadata());
}

void Writer::Open() {
  pq::WriterProperties::Builder builder;
  const auto codec = CodecNamed(options_.codec);
  builder.compression(codec)->enable_store_decimal_as_integer()->write_batch_size(
      std::min<int64_t>(4096, options_.page_rows));
  builder.max_rows_per_page(options_.page_rows)->data_pagesize(options_.page_bytes);
  builder.dictionary_pagesize_limit(options_.dictionary_bytes);
  if (options_.level && arrow::util::Codec::SupportsCompressionLevel(codec)) builder.compression_level(*options_.level);

  for (int i = 0; i < schema_->num_fields(); ++i) {
    const FieldPtr& field = schema_->field(i);
    const arrow::Type::type type = field->type()->id();
    if (arrow::is_nested(type) || type == arrow::Type::BOOL || type == arrow::Type::NA) continue;
    if (RepeatsOften(waiting_, i, waiting_rows_)) continue;
    builder.disable_dictionary(field->name());
    // Columns are named by their dotted path, so a name with a dot could stand for a nested column of another type.
    if (options_.delta_encoding && IsStoredAsInteger(*field->type()) && !field->name().contains('.')) {
      builder.encoding(field->name(), pq::Encoding::DELTA_BINARY_PACKED);
    }
  }

  for (const auto& [path, filter] : options_.bloom_filters) {
    int64_t values = std::min(filter.distinct_values, options_.row_group_rows);
    while (values > 1 &&
           std::cmp_greater(pq::BlockSplitBloomFilter::OptimalNumOfBytes(values, filter.false_share), filter.bytes_max))
      values /= 2;
    builder.enable_bloom_filter(path, {values, filter.false_share});
  }

  const auto properties = builder.build();
  const auto arrow_properties = pq::default_arrow_writer_properties();
  std::shared_ptr<pq::SchemaDescriptor> layout;
  Check(pq::arrow::ToParquetSchema(ReplaceFields(*schema_, WithExtensionType).get(), *properties, *arrow_properties,
                                   &layout));
  const auto root = std::static_pointer_cast<pq::schema::GroupNode>(layout->schema_root());
  auto assembly = std::make_unique<FileAssembly>(output_, root, properties);
  assembly_ = assembly.get();
  auto file = std::make_unique<pq::ParquetFileWriter>();
  file->Open(std::move(assembly));
  Check(pq::arrow::FileWriter::Make(arrow::default_memory_pool(), std::move(file), schema_, arrow_properties, &file_));
}

void Writer::WriteRowGroup() {
  if (!file_) Open();
  Check(file_->NewRowGroup());
  const auto arrays_of = [this](int column) {
    arrow::ArrayVector arrays;
    for (const BatchPtr& batch : waiting_) arrays.push_back(batch->column(column));
    return arrays;
  };
  const pq::SchemaDescriptor& layout = *assembly_->schema();
  ThreadPool* pool = waiting_bytes_ >= kMiB && options_.pool && options_.pool->size() > 1 ? options_.pool : nullptr;
  std::map<int, Ahead<EncodedChunk>> encoded;
  // Backwards, so that the pool and this thread start from opposite ends.
  for (int i = schema_->num_fields(); i-- > 0;) {
    if (!CanEncode(*schema_->field(i)->type())) continue;
    encoded.try_emplace(i, pool, [&, i, leaf = layout.ColumnIndex(*layout.group_node()->field(i))] {
      return EncodeChunk(arrays_of(i), *layout.Column(leaf), *assembly_->properties(), assembly_->bloom_filter(leaf));
    });
  }
  for (int i = 0; i < schema_->num_fields(); ++i) {
    if (auto own = encoded.extract(i)) {
      own.mapped().Get().WriteTo(assembly_->NextChunk());
    } else {
      Check(file_->WriteColumnChunk(std::make_shared<arrow::ChunkedArray>(arrays_of(i))));
    }
  }
  assembly_->FinishRowGroup(waiting_rows_);
  waiting_.clear();
  waiting_rows_ = waiting_bytes_ = 0;
  output_->Drain();  // The sink may go by the size so far.
}

}  // namespace meltrun::parquet
