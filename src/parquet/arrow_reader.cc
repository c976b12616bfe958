#include "parquet/arrow_reader.h"

#include <arrow/array/concatenate.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>

#include "base/error.h"
#include "parquet/page_stream.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

class Input final : public arrow::io::RandomAccessFile {
 public:
  Input(int64_t size, std::function<BufferPtr(Extent)> read) : size_(size), read_(std::move(read)) {}

  arrow::Result<BufferPtr> ReadAt(int64_t offset, int64_t length, bool /*allow_short_read*/) override {
    return read_({offset, length});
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

  int64_t size_;
  std::function<BufferPtr(Extent)> read_;
};

pq::ArrowReaderProperties ArrowProperties(int64_t batch_rows = kBatchRowsMax) {
  pq::ArrowReaderProperties properties;
  properties.set_batch_size(batch_rows);
  properties.set_pre_buffer(false);
  properties.set_arrow_extensions_enabled(false);
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return properties;
}

// Presto and Hive wrote maps whose keys are optional, which Arrow refuses. Such a map is read as a list of entries of
// this name, and then seen as a map again.
constexpr const char* kLooseMapEntry = "meltrun map entry";

pq::schema::NodePtr WithLooseMapsAsLists(const pq::schema::NodePtr& node) {
  using pq::schema::GroupNode;
  if (!node->is_group()) return node;
  const auto children_of = [](const GroupNode& group) {
    pq::schema::NodeVector children;
    for (int i = 0; i < group.field_count(); ++i) children.push_back(WithLooseMapsAsLists(group.field(i)));
    return children;
  };
  const auto& group = As<GroupNode>(*node);
  if (group.logical_type()->is_map() && group.field_count() == 1 && group.field(0)->is_group()) {
    const auto& entry = As<GroupNode>(*group.field(0));
    if (entry.is_repeated() && entry.field_count() == 2 && entry.field(0)->is_optional()) {
      return GroupNode::Make(group.name(), group.repetition(),
                             {GroupNode::Make(kLooseMapEntry, entry.repetition(), children_of(entry))},
                             pq::LogicalType::List(), group.field_id());
    }
  }
  const pq::schema::NodeVector children = children_of(group);
  for (int i = 0; i < group.field_count(); ++i) {
    if (children[i] == group.field(i)) continue;
    const auto type = group.logical_type()->is_none() ? nullptr : group.logical_type();
    return GroupNode::Make(group.name(), group.repetition(), children, type, group.field_id());
  }
  return node;
}

FieldPtr WithLooseMaps(const FieldPtr& field) {
  const arrow::DataType& type = *field->type();
  arrow::FieldVector children = type.fields();
  std::ranges::transform(children, children.begin(), WithLooseMaps);
  if (type.id() == arrow::Type::LIST && children[0]->name() == kLooseMapEntry) {
    const arrow::DataType& entry = *children[0]->type();
    return field->WithType(std::make_shared<arrow::MapType>(entry.field(0)->WithNullable(false), entry.field(1)));
  }
  if (children == type.fields()) return field;
  if (type.id() == arrow::Type::STRUCT) return field->WithType(arrow::struct_(children));
  if (type.id() == arrow::Type::LIST) return field->WithType(arrow::list(children[0]));
  return type.id() == arrow::Type::MAP ? field->WithType(Unwrap(arrow::MapType::Make(children[0]))) : field;
}

class AnyColumn final : public ColumnCursor {
 public:
  AnyColumn(const Footer& footer, int row_group, std::vector<Chunk> chunks, int64_t batch_rows)
      : footer_(footer),
        row_group_(row_group),
        chunks_(std::move(chunks)),
        batch_rows_(batch_rows),
        row_(footer.row_groups()[row_group].first_row) {}

  ArrayPtr Read(RowRange rows, std::span<const uint8_t>) override {
    if (!batches_) Open();
    arrow::ArrayVector parts;
    while (rows.size() > 0) {
      if (!held_ || rows.begin >= row_ + held_->length()) {
        Advance();
        continue;
      }
      parts.push_back(held_->Slice(rows.begin - row_, rows.size()));
      rows.begin += parts.back()->length();
    }
    return parts.size() == 1 ? parts[0] : Unwrap(arrow::Concatenate(parts));
  }

 private:
  void Open() {
    const auto input = std::make_shared<Input>(INT64_MAX, [this](Extent extent) {
      for (const Chunk& chunk : chunks_) {
        if (footer_.ChunkExtent(row_group_, chunk.leaf).offset == extent.offset) return chunk.bytes();
      }
      throw Error("a column does not lie where the footer says");
    });
    file_ = Unwrap(pq::arrow::FileReader::Make(
        arrow::default_memory_pool(), pq::ParquetFileReader::Open(input, VerifyingProperties(), footer_.metadata()),
        ArrowProperties(batch_rows_)));
    const std::vector leaves(std::from_range, chunks_ | std::views::transform(&Chunk::leaf));
    batches_ = Unwrap(file_->GetRecordBatchReader({row_group_}, leaves));
  }

  void Advance() {
    if (held_) row_ += held_->length();
    const BatchPtr batch = Unwrap(batches_->Next());
    if (!batch) throw Error("a column does not hold the rows that the footer says");
    held_ = batch->column(0);
    const FieldPtr& field = batch->schema()->field(0);
    if (const FieldPtr as_map = WithLooseMaps(field); as_map != field) held_ = Unwrap(held_->View(as_map->type()));
  }

  const Footer& footer_;
  int row_group_;
  std::vector<Chunk> chunks_;
  int64_t batch_rows_;
  std::unique_ptr<pq::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  ArrayPtr held_;
  int64_t row_;  // The first of `held_`.
};

}  // namespace

Footer ReadFooter(const FetchExtents& fetch, int64_t file_size, int64_t tail_bytes) {
  pq::ReaderProperties properties;
  if (tail_bytes > 8) properties.set_footer_read_size(tail_bytes);
  const auto input = std::make_shared<Input>(file_size, [&](Extent extent) { return fetch({extent})[0](); });
  std::shared_ptr<pq::FileMetaData> metadata = pq::ParquetFileReader::Open(input, properties)->metadata();
  const pq::schema::NodePtr root = metadata->schema()->schema_root();
  if (pq::schema::NodePtr changed = WithLooseMapsAsLists(root); changed != root) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): Arrow has no other way to read by another schema.
    auto& schema = const_cast<pq::SchemaDescriptor&>(*metadata->schema());
    schema = {};
    schema.Init(std::move(changed));
  }
  return Footer(std::move(metadata));
}

SchemaPtr ArrowSchemaOf(const Footer& footer) {
  const pq::FileMetaData& metadata = *footer.metadata();
  SchemaPtr schema;
  Check(pq::arrow::FromParquetSchema(metadata.schema(), ArrowProperties(), metadata.key_value_metadata(), &schema));
  arrow::FieldVector fields = schema->fields();
  std::ranges::transform(fields, fields.begin(), WithLooseMaps);
  for (int i = 0; FieldPtr& field : fields) {
    if (metadata.schema()->group_node()->field(i++)->logical_type()->is_variant()) field = MarkedAsVariant(field);
  }
  return fields == schema->fields() ? schema : arrow::schema(fields, schema->metadata());
}

std::unique_ptr<ColumnCursor> OpenAnyColumn(const Footer& footer, int row_group, std::vector<Chunk> chunks,
                                            int64_t batch_rows) {
  return std::make_unique<AnyColumn>(footer, row_group, std::move(chunks), batch_rows);
}

}  // namespace meltrun::parquet
