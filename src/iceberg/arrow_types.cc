#include "iceberg/arrow_types.h"

#include <arrow/extension_type.h>
#include <fmt/format.h>

#include "base/error.h"

namespace meltrun::iceberg {
namespace {

using namespace type_ids;

DataTypePtr ArrowType(const Field& field) {
  const Type& type = field.type;
  switch (type.id) {
    case kUnknown: return arrow::null();
    case kBoolean: return arrow::boolean();
    case kInt: return arrow::int32();
    case kLong: return arrow::int64();
    case kFloat: return arrow::float32();
    case kDouble: return arrow::float64();
    case kDate: return arrow::date32();
    case kTime: return arrow::time64(arrow::TimeUnit::MICRO);
    case kTimestamp: return arrow::timestamp(arrow::TimeUnit::MICRO);
    case kTimestampTz: return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    case kTimestampNs: return arrow::timestamp(arrow::TimeUnit::NANO);
    case kTimestampTzNs: return arrow::timestamp(arrow::TimeUnit::NANO, "UTC");
    case kString: return arrow::utf8();
    case kUuid: return arrow::fixed_size_binary(16);
    case kVariant:
    case kBinary: return arrow::binary();
    case kFixed: return arrow::fixed_size_binary(type.size);
    case kDecimal: return arrow::decimal128(type.size, type.scale);
    case kStruct: return arrow::struct_(ToArrow(type)->fields());
    case kList: return arrow::list(ToArrow(type.fields[0]));
    case kMap: return std::make_shared<arrow::MapType>(ToArrow(type.fields[0]), ToArrow(type.fields[1]));
    case kOpaque: break;
  }
  throw Error(fmt::format("column {} is of type {}, which meltrun does not support", field.name, type.opaque_name),
              "Select the other columns by name.");
}

Type StructFrom(const arrow::FieldVector& members) {
  Type type = Type::Struct({});
  for (const FieldPtr& member : members) type.fields.push_back(FromArrow(*member));
  return type;
}

Type TypeFrom(const arrow::DataType& type) {
  using Arrow = arrow::Type;
  if (arrow::is_decimal(type.id())) {
    return Type::Decimal(As<arrow::DecimalType>(type).precision(), As<arrow::DecimalType>(type).scale());
  }
  switch (type.id()) {
    case Arrow::NA: return {kUnknown};
    case Arrow::BOOL: return {kBoolean};
    case Arrow::INT8:
    case Arrow::UINT8:
    case Arrow::INT16:
    case Arrow::UINT16:
    case Arrow::INT32: return {kInt};
    case Arrow::UINT32:
    case Arrow::DURATION:  // A count of its unit, as Parquet stores it.
    case Arrow::INT64: return {kLong};
    case Arrow::UINT64: return Type::Decimal(20, 0);
    case Arrow::HALF_FLOAT:
    case Arrow::FLOAT: return {kFloat};
    case Arrow::DOUBLE: return {kDouble};
    case Arrow::DATE32:
    case Arrow::DATE64: return {kDate};
    case Arrow::TIME32:
    case Arrow::TIME64: return {kTime};
    case Arrow::TIMESTAMP: {
      const auto& timestamp = As<arrow::TimestampType>(type);
      const bool zoned = !timestamp.timezone().empty();
      if (timestamp.unit() == arrow::TimeUnit::NANO) return {zoned ? kTimestampTzNs : kTimestampNs};
      return {zoned ? kTimestampTz : kTimestamp};
    }
    case Arrow::STRING:
    case Arrow::STRING_VIEW:
    case Arrow::LARGE_STRING: return {kString};
    case Arrow::BINARY:
    case Arrow::BINARY_VIEW:
    case Arrow::LARGE_BINARY: return {kBinary};
    case Arrow::FIXED_SIZE_BINARY: return {kFixed, type.byte_width()};
    case Arrow::STRUCT: return StructFrom(type.fields());
    case Arrow::LIST:
    case Arrow::FIXED_SIZE_LIST:
    case Arrow::LARGE_LIST: return Type::List(FromArrow(*type.field(0)));
    case Arrow::MAP: {
      const auto& map = As<arrow::MapType>(type);
      return Type::Map(FromArrow(*map.key_field()), FromArrow(*map.item_field()));
    }
    case Arrow::DICTIONARY: return TypeFrom(*As<arrow::DictionaryType>(type).value_type());
    case Arrow::EXTENSION: {
      const auto& extension = As<arrow::ExtensionType>(type);
      return extension.extension_name() == "arrow.uuid" ? Type{kUuid} : TypeFrom(*extension.storage_type());
    }
    default: return {.id = kOpaque, .opaque_name = type.ToString()};
  }
}

}  // namespace

Field FromArrow(const arrow::Field& field) {
  Type type = IsUuid(field) ? Type{kUuid} : IsVariant(field) ? Type{kVariant} : TypeFrom(*field.type());
  return {FieldIdOf(field).value_or(kNoFieldId), field.name(), std::move(type), !field.nullable()};
}

FieldPtr ToArrow(const Field& field) {
  FieldPtr result = arrow::field(field.name, ArrowType(field), !field.required);
  if (field.id != kNoFieldId) result = WithFieldId(result, field.id);
  if (field.type.id == kVariant) return MarkedAsVariant(result);
  return field.type.id == kUuid ? MarkedAsUuid(result) : result;
}

SchemaPtr ToArrow(const Type& row) {
  arrow::FieldVector fields;
  for (const Field& field : row.fields) fields.push_back(ToArrow(field));
  return arrow::schema(std::move(fields));
}

Type FromArrow(const arrow::Schema& schema) { return StructFrom(schema.fields()); }

ArrayPtr ColumnAt(const arrow::RecordBatch& batch, const FieldPath& path) {
  return Unwrap(arrow::FieldPath(path.indexes).GetFlattened(batch));
}

}  // namespace meltrun::iceberg
