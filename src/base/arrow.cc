#include "base/arrow.h"

#include <absl/strings/numbers.h>
#include <arrow/compute/api_vector.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>
#include <arrow/util/byte_size.h>
#include <simdjson.h>

namespace meltrun {
namespace {

constexpr const char* kFieldIdKey = "PARQUET:field_id";
constexpr const char* kExtensionKey = "ARROW:extension:name";
constexpr const char* kUuidExtension = "arrow.uuid";
constexpr const char* kVariantKey = "meltrun:variant";

std::string MetadataValue(const arrow::Field& field, std::string_view key) {
  const int index = field.metadata() ? field.metadata()->FindKey(key) : -1;
  return index < 0 ? "" : field.metadata()->value(index);
}

// Arrow's own way builds three arrays for the answer, so it is left the nested types.
int64_t BytesIn(const arrow::ArrayData& column) {
  const arrow::Type::type type = column.type->id();
  if (column.length == 0) return 0;
  if (arrow::is_primitive(type) || arrow::is_fixed_size_binary(type))
    return column.length * column.type->bit_width() / 8;
  if (arrow::is_binary_like(type)) {
    const auto* offsets = column.GetValues<int32_t>(1);
    return 4 * column.length + offsets[column.length] - offsets[0];
  }
  if (!column.dictionary) return Unwrap(arrow::util::ReferencedBufferSize(column));
  const int64_t entries = BytesIn(*column.dictionary);
  return std::max(entries, entries * column.length / std::max<int64_t>(1, column.dictionary->length));
}

}  // namespace

FieldPtr WithFieldId(const FieldPtr& field, int id) {
  return field->WithMergedMetadata(arrow::key_value_metadata({kFieldIdKey}, {std::to_string(id)}));
}

std::optional<int> FieldIdOf(const arrow::Field& field) {
  if (int id = 0; absl::SimpleAtoi(MetadataValue(field, kFieldIdKey), &id) && id >= 0) return id;
  return std::nullopt;
}

FieldPtr MarkedAsUuid(const FieldPtr& field) {
  return field->WithMergedMetadata(arrow::key_value_metadata({kExtensionKey}, {kUuidExtension}));
}

bool IsUuid(const arrow::Field& field) { return MetadataValue(field, kExtensionKey) == kUuidExtension; }

FieldPtr MarkedAsVariant(const FieldPtr& field) {
  return field->WithMergedMetadata(arrow::key_value_metadata({kVariantKey}, {"true"}));
}

bool IsVariant(const arrow::Field& field) { return !MetadataValue(field, kVariantKey).empty(); }

SchemaPtr ReplaceFields(const arrow::Schema& schema, const std::function<FieldPtr(const FieldPtr&)>& replace) {
  arrow::FieldVector fields = schema.fields();
  for (FieldPtr& field : fields) {
    const auto inner = [&] { return ReplaceFields(arrow::Schema(field->type()->fields()), replace)->fields(); };
    switch (field->type()->id()) {
      case arrow::Type::STRUCT: field = field->WithType(arrow::struct_(inner())); break;
      case arrow::Type::LIST: field = field->WithType(arrow::list(inner()[0])); break;
      case arrow::Type::MAP: field = field->WithType(Unwrap(arrow::MapType::Make(inner()[0]))); break;
      default: break;
    }
    field = replace(field);
  }
  return arrow::schema(std::move(fields));
}

void AppendDecimal(arrow::ArrayBuilder& builder, Int128 unscaled) {
  Check(As<arrow::Decimal128Builder>(builder).Append(
      arrow::Decimal128(static_cast<int64_t>(unscaled >> 64), static_cast<uint64_t>(unscaled))));
}

std::string_view BytesAt(const arrow::Array& array, int64_t row) {
  if (arrow::is_binary_like(array.type_id())) return As<arrow::BinaryArray>(array).GetView(row);
  if (array.type_id() == arrow::Type::DICTIONARY)
    return BytesAt(*As<arrow::DictionaryArray>(array).dictionary(), array.data()->GetValues<int32_t>(1)[row]);
  const int64_t width = array.type()->byte_width();
  return {array.data()->GetValues<char>(1, (array.offset() + row) * width), static_cast<size_t>(width)};
}

bool HoldsValidText(const arrow::ArrayData& data) {
  if (data.type->id() != arrow::Type::STRING || data.length == 0) {
    return std::ranges::all_of(data.child_data, [](const auto& child) { return HoldsValidText(*child); });
  }
  const auto* offsets = data.GetValues<int32_t>(1);
  return simdjson::validate_utf8(data.GetValues<char>(2, offsets[0]), offsets[data.length] - offsets[0]);
}

std::unique_ptr<arrow::ArrayBuilder> MakeBatchBuilder(const SchemaPtr& schema) {
  return Unwrap(arrow::MakeBuilder(arrow::struct_(schema->fields())));
}

BatchPtr FinishBatch(const SchemaPtr& schema, arrow::ArrayBuilder& builder) {
  const ArrayPtr rows = Unwrap(builder.Finish());
  return arrow::RecordBatch::Make(schema, rows->length(), As<arrow::StructArray>(*rows).fields());
}

BatchPtr Concatenate(const SchemaPtr& schema, const std::vector<BatchPtr>& batches) {
  if (batches.empty()) return Unwrap(arrow::RecordBatch::MakeEmpty(schema));
  if (batches.size() == 1) return batches[0];
  return Unwrap(arrow::ConcatenateRecordBatches(batches));
}

int64_t Batches::size() const {
  int64_t rows = 0;
  for (const BatchPtr& batch : batches) rows += batch->num_rows();
  return rows;
}

BatchPtr SliceOf(const BatchPtr& batch, int64_t first, int64_t count) {
  return first == 0 && count >= batch->num_rows() ? batch : batch->Slice(first, count);
}

ArrayPtr TakeRows(const arrow::Array& column, std::span<const int32_t> rows) {
  const arrow::Int32Array indexes(std::ssize(rows), arrow::Buffer::Wrap(rows.data(), rows.size()));
  return Unwrap(arrow::compute::Take(column, indexes, arrow::compute::TakeOptions::NoBoundsCheck()));
}

BatchPtr TakeRows(const BatchPtr& batch, std::span<const int32_t> rows) {
  arrow::ArrayVector columns;
  for (const ArrayPtr& column : batch->columns()) columns.push_back(TakeRows(*column, rows));
  return arrow::RecordBatch::Make(batch->schema(), std::ssize(rows), std::move(columns));
}

ArrayPtr TakeRowsOrNull(const arrow::Array& column, std::span<const int32_t> rows) {
  arrow::Int32Builder indexes;
  for (const int32_t row : rows) Check(row < 0 ? indexes.AppendNull() : indexes.Append(row));
  return Unwrap(arrow::compute::Take(column, *Unwrap(indexes.Finish())));
}

BatchPtr WithColumn(const arrow::RecordBatch& batch, const FieldPtr& field, const ArrayPtr& values) {
  const int index = batch.schema()->GetFieldIndex(field->name());
  return Unwrap(index < 0 ? batch.AddColumn(batch.num_columns(), field, values)
                          : batch.SetColumn(index, field, values));
}

BufferPtr Serialized(const arrow::RecordBatch& batch) {
  return Unwrap(arrow::ipc::SerializeRecordBatch(batch, {.use_threads = false}));
}

BatchPtr Deserialized(const SchemaPtr& schema, BufferPtr bytes) {
  arrow::io::BufferReader reader(std::move(bytes));
  return Unwrap(arrow::ipc::ReadRecordBatch(schema, nullptr, {.use_threads = false}, &reader));
}

int64_t BytesOf(const arrow::RecordBatch& batch) {
  int64_t bytes = 0;
  for (const auto& column : batch.column_data()) bytes += BytesIn(*column);
  return bytes;
}

}  // namespace meltrun
