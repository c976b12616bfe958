#pragma once

#include <arrow/api.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/decimal.h"
#include "base/error.h"

namespace meltrun {

using ArrayPtr = std::shared_ptr<arrow::Array>;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using BufferPtr = std::shared_ptr<arrow::Buffer>;
using FieldPtr = std::shared_ptr<arrow::Field>;
using SchemaPtr = std::shared_ptr<arrow::Schema>;
using DataTypePtr = std::shared_ptr<arrow::DataType>;

// A downcast of an array, builder or type whose kind the caller has established.
template <class Derived, class Base>
auto& As(Base& base) {
  return static_cast<std::conditional_t<std::is_const_v<Base>, const Derived, Derived>&>(base);
}

// A faster Builder::Append for hot loops: the capacity check is inlined.
template <class Builder, class Value>
[[gnu::always_inline]] inline void Push(arrow::ArrayBuilder& builder, Value value) {
  if (builder.ArrayBuilder::length() == builder.capacity()) [[unlikely]]
    Check(builder.Reserve(1));
  As<Builder>(builder).UnsafeAppend(value);
}

// Push for a string or binary builder.
[[gnu::always_inline]] inline void PushBytes(arrow::ArrayBuilder& builder, std::string_view bytes) {
  auto& own = As<arrow::BinaryBuilder>(builder);
  if (own.value_data_capacity() - own.value_data_length() <= std::ssize(bytes)) [[unlikely]]
    Check(own.ReserveData(std::ssize(bytes) + 1));
  // An empty view may point nowhere, which memcpy does not allow.
  Push<arrow::BinaryBuilder>(builder, bytes.empty() ? "" : bytes);
}

// Field ids and the mark of a UUID travel as field metadata, under the keys that Parquet and DuckDB know.
// UUIDs are plain 16-byte values everywhere else, so no kernel has to deal with an extension type.
FieldPtr WithFieldId(const FieldPtr& field, int id);
std::optional<int> FieldIdOf(const arrow::Field& field);
FieldPtr MarkedAsUuid(const FieldPtr& field);
bool IsUuid(const arrow::Field& field);
// The mark of a variant is meltrun's own, as its form in memory is.
FieldPtr MarkedAsVariant(const FieldPtr& field);
bool IsVariant(const arrow::Field& field);

// Returns `schema` with each field, at any depth, replaced by `replace(field)`. Inner fields come first.
SchemaPtr ReplaceFields(const arrow::Schema& schema, const std::function<FieldPtr(const FieldPtr&)>& replace);

// Returns the unscaled value at `row` of a decimal128 array.
inline Int128 DecimalAt(const arrow::Array& array, int64_t row) {
  Int128 value = 0;
  std::memcpy(&value, As<arrow::Decimal128Array>(array).GetValue(row), sizeof value);
  return value;
}
void AppendDecimal(arrow::ArrayBuilder& builder, Int128 unscaled);

// Returns the raw bytes of one value: a string (plain or dictionary-encoded), a binary value, or any fixed-width value
// other than a boolean.
std::string_view BytesAt(const arrow::Array& array, int64_t row);

// Whether all strings in `data`, at any depth, are valid UTF-8. Dictionary-encoded strings are not checked.
bool HoldsValidText(const arrow::ArrayData& data);

// Turns the rows in `builder`, which came from MakeBatchBuilder(schema), into a batch. The builder is left empty.
BatchPtr FinishBatch(const SchemaPtr& schema, arrow::ArrayBuilder& builder);
// Returns a struct builder with one child for each field of `schema`.
std::unique_ptr<arrow::ArrayBuilder> MakeBatchBuilder(const SchemaPtr& schema);

BatchPtr Concatenate(const SchemaPtr& schema, const std::vector<BatchPtr>& batches);

// A sequence of rows that is kept as several batches, to avoid the copy that concatenating them takes.
struct Batches {
  SchemaPtr schema;
  std::vector<BatchPtr> batches;

  int64_t size() const;  // The total number of rows.
  BatchPtr Whole() const { return Concatenate(schema, batches); }
};

// Returns up to `count` rows of `batch`, from row `first`, without copying. If that is every row, returns `batch`
// itself.
BatchPtr SliceOf(const BatchPtr& batch, int64_t first, int64_t count);
// These copy the rows with the given indexes, in the given order. The indexes are not bounds-checked.
ArrayPtr TakeRows(const arrow::Array& column, std::span<const int32_t> rows);
BatchPtr TakeRows(const BatchPtr& batch, std::span<const int32_t> rows);
// The same, but a negative index gives a null.
ArrayPtr TakeRowsOrNull(const arrow::Array& column, std::span<const int32_t> rows);

// Returns `batch` with `values` as its column of that name. A new column comes last.
BatchPtr WithColumn(const arrow::RecordBatch& batch, const FieldPtr& field, const ArrayPtr& values);
// These convert a batch to and from Arrow IPC bytes, for spilling. The bytes do not include the schema.
BufferPtr Serialized(const arrow::RecordBatch& batch);
BatchPtr Deserialized(const SchemaPtr& schema, BufferPtr bytes);
// Returns the size of the rows of `batch`, not of the larger buffers that it may be a slice of. Dictionary-encoded
// strings count at their estimated decoded size.
int64_t BytesOf(const arrow::RecordBatch& batch);

}  // namespace meltrun
