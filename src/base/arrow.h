#pragma once

#include <arrow/api.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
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

// What Builder::Append does, without the calls that it makes to find that there is room.
template <class Builder, class Value>
[[gnu::always_inline]] inline void Push(arrow::ArrayBuilder& builder, Value value) {
  if (builder.ArrayBuilder::length() == builder.capacity()) [[unlikely]]
    Check(builder.Reserve(1));
  As<Builder>(builder).UnsafeAppend(value);
}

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

inline Int128 DecimalAt(const arrow::Array& array, int64_t row) {
  Int128 value = 0;
  std::memcpy(&value, As<arrow::Decimal128Array>(array).GetValue(row), sizeof value);
  return value;
}
void AppendDecimal(arrow::ArrayBuilder& builder, Int128 unscaled);

// The bytes of a string, which may be in a dictionary, a binary value or a value of fixed width other than a boolean.
std::string_view BytesAt(const arrow::Array& array, int64_t row);

// Whether the strings in `data` are UTF-8, at any depth, but for those in a dictionary.
bool HoldsValidText(const arrow::ArrayData& data);

// `builder` builds a struct of `schema`'s fields. It is left empty.
BatchPtr FinishBatch(const SchemaPtr& schema, arrow::ArrayBuilder& builder);
std::unique_ptr<arrow::ArrayBuilder> MakeBatchBuilder(const SchemaPtr& schema);

BatchPtr Concatenate(const SchemaPtr& schema, const std::vector<BatchPtr>& batches);

// Rows that are left in the batches they came in.
struct Batches {
  SchemaPtr schema;
  std::vector<BatchPtr> batches;

  int64_t size() const;
  BatchPtr Whole() const { return Concatenate(schema, batches); }
};

// Up to `count` rows. It costs nothing if those are all.
BatchPtr SliceOf(const BatchPtr& batch, int64_t first, int64_t count);
ArrayPtr TakeRows(const arrow::Array& column, std::span<const int32_t> rows);
BatchPtr TakeRows(const BatchPtr& batch, std::span<const int32_t> rows);
// For spilling. The bytes do not hold the schema.
BufferPtr Serialized(const arrow::RecordBatch& batch);
BatchPtr Deserialized(const SchemaPtr& schema, BufferPtr bytes);
// The size of the rows that `batch` shows, even if it is a slice of larger buffers. Strings in a dictionary count as
// if written out.
int64_t BytesOf(const arrow::RecordBatch& batch);

}  // namespace meltrun
