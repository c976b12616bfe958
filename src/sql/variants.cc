#include "sql/variants.h"

#include <duckdb/common/types/variant_value.hpp>
#include <duckdb/function/scalar/variant_utils.hpp>

#include "base/text.h"
#include "iceberg/variant.h"

namespace meltrun::sql {
namespace {

using duckdb::idx_t;
using duckdb::LogicalType;
using duckdb::Value;
using duckdb::VariantValue;
using iceberg::TypeId;
using iceberg::Variant;
using Id = duckdb::LogicalTypeId;

Value SqlValueOf(const Variant& primitive) {
  using enum TypeId;
  const iceberg::Literal& value = primitive.value;
  const auto integer = [&] { return std::get<int64_t>(value); };
  switch (primitive.type) {
    case kBoolean: return Value::BOOLEAN(std::get<bool>(value));
    case kLong: return Value::BIGINT(integer());
    case kFloat: return Value::FLOAT(static_cast<float>(std::get<double>(value)));
    case kDouble: return Value::DOUBLE(std::get<double>(value));
    case kDecimal: {
      const Int128 unscaled = std::get<Int128>(value);
      return Value::DECIMAL(duckdb::hugeint_t(static_cast<int64_t>(unscaled >> 64), static_cast<uint64_t>(unscaled)),
                            kDecimalPrecisionMax, primitive.scale);
    }
    case kDate: return Value::DATE(duckdb::date_t(static_cast<int32_t>(integer())));
    case kTime: return Value::TIME(duckdb::dtime_t(integer()));
    case kTimestamp: return Value::TIMESTAMP(duckdb::timestamp_t(integer()));
    case kTimestampTz: return Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(integer()));
    case kTimestampNs: return Value::TIMESTAMPNS(duckdb::timestamp_ns_t(integer()));
    case kTimestampTzNs: return Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(integer() / 1000));
    case kString: return {std::get<std::string>(value)};
    case kBinary: return Value::BLOB_RAW(std::get<std::string>(value));
    case kUuid: return Value::UUID(FormatUuid(std::get<std::string>(value)));
    default: return Value(LogicalType::SQLNULL);
  }
}

// Types that a variant cannot hold, like INTERVAL, become text.
Variant PrimitiveOf(const Value& value) {
  using enum TypeId;
  if (value.IsNull()) return {};
  const auto count = [&](TypeId type, const LogicalType& unit) {
    return Variant{type, value.DefaultCastAs(unit).GetValueUnsafe<int64_t>()};
  };
  switch (value.type().id()) {
    case Id::BOOLEAN: return {kBoolean, value.GetValue<bool>()};
    case Id::FLOAT: return {kFloat, double{value.GetValue<float>()}};
    case Id::DOUBLE: return {kDouble, value.GetValue<double>()};
    case Id::DATE: return {kDate, int64_t{value.GetValueUnsafe<int32_t>()}};
    case Id::TIME: return count(kTime, value.type());
    case Id::TIMESTAMP_SEC:
    case Id::TIMESTAMP_MS:
    case Id::TIMESTAMP: return count(kTimestamp, LogicalType::TIMESTAMP);
    case Id::TIMESTAMP_TZ: return count(kTimestampTz, value.type());
    case Id::TIMESTAMP_NS: return count(kTimestampNs, value.type());
    case Id::BLOB: return {kBinary, duckdb::StringValue::Get(value)};
    case Id::UUID: return {kUuid, ParseUuid(value.ToString()).value_or("")};
    default: break;
  }
  std::string text = value.ToString();
  const auto number = value.type().IsNumeric() ? Decimal::Parse(text) : std::nullopt;
  if (!number) return {kString, std::move(text)};
  if (auto integer = number->scale == 0 ? iceberg::FromText({kLong}, text) : std::nullopt)
    return {kLong, *std::move(integer)};
  return {kDecimal, number->unscaled, number->scale};
}

VariantValue ToSqlVariant(const Variant& variant) {
  if (variant.type != TypeId::kStruct && variant.type != TypeId::kList) return VariantValue(SqlValueOf(variant));
  const bool is_object = variant.type == TypeId::kStruct;
  VariantValue parent(is_object ? duckdb::VariantValueType::OBJECT : duckdb::VariantValueType::ARRAY);
  for (const Variant& item : variant.items) {
    if (is_object) {
      parent.AddChild(item.name, ToSqlVariant(item));
    } else {
      parent.AddItem(ToSqlVariant(item));
    }
  }
  return parent;
}

Variant FromSqlVariant(const duckdb::UnifiedVariantVectorData& data, idx_t row, uint32_t index) {
  using duckdb::VariantUtils;
  if (!VariantUtils::IsNestedType(data, row, index))
    return PrimitiveOf(VariantUtils::ConvertVariantToValue(data, row, index));
  const bool is_object = data.GetTypeId(row, index) == duckdb::VariantLogicalType::OBJECT;
  const auto [count, first] = VariantUtils::DecodeNestedData(data, row, index);
  Variant parent{is_object ? TypeId::kStruct : TypeId::kList};
  for (idx_t child = first; child < first + count; ++child) {
    Variant& item = parent.items.emplace_back(FromSqlVariant(data, row, data.GetValuesIndex(row, child)));
    if (is_object) item.name = data.GetKey(row, data.GetKeysIndex(row, child)).GetString();
  }
  return parent;
}

void BlobsToVariants(duckdb::Vector& blobs, duckdb::Vector& variants, idx_t count) {
  blobs.Flatten(count);
  duckdb::vector<VariantValue> values;
  for (idx_t row = 0; row < count; ++row) {
    const duckdb::string_t& blob = duckdb::FlatVector::GetData<duckdb::string_t>(blobs)[row];
    const auto joined = duckdb::FlatVector::IsNull(blobs, row) ? "" : std::string_view(blob.GetData(), blob.GetSize());
    values.push_back(ToSqlVariant(iceberg::DecodeVariant(iceberg::SplitVariant(joined))));
  }
  VariantValue::ToVARIANT(values, variants);
  for (idx_t row = 0; row < count; ++row) {
    if (duckdb::FlatVector::IsNull(blobs, row)) duckdb::FlatVector::SetNull(variants, row, /*is_null=*/true);
  }
}

void VariantsToBlobs(duckdb::Vector& variants, duckdb::Vector& blobs, idx_t count) {
  duckdb::RecursiveUnifiedVectorFormat format;
  duckdb::Vector::RecursiveToUnifiedFormat(variants, count, format);
  const duckdb::UnifiedVariantVectorData data(format);
  for (idx_t row = 0; row < count; ++row) {
    if (data.RowIsValid(row)) {
      duckdb::FlatVector::GetData<duckdb::string_t>(blobs)[row] =
          duckdb::StringVector::AddStringOrBlob(blobs, EncodeVariant(FromSqlVariant(data, row, 0)));
    } else {
      duckdb::FlatVector::SetNull(blobs, row, /*is_null=*/true);
    }
  }
}

// The types within a struct, a list or a map, in the order of iceberg::Type::fields.
duckdb::child_list_t<LogicalType> InnerTypes(const LogicalType& type) {
  switch (type.id()) {
    case Id::STRUCT: return duckdb::StructType::GetChildTypes(type);
    case Id::LIST: return {{"element", duckdb::ListType::GetChildType(type)}};
    case Id::MAP: return InnerTypes(duckdb::ListType::GetChildType(type));
    default: return {};
  }
}

// Returns `type` with each of its InnerTypes replaced by `replace(inner, its index)`.
LogicalType ReplaceInner(const LogicalType& type,
                         const std::function<LogicalType(const LogicalType&, size_t)>& replace) {
  duckdb::child_list_t<LogicalType> inner = InnerTypes(type);
  for (size_t i = 0; i < inner.size(); ++i) inner[i].second = replace(inner[i].second, i);
  switch (type.id()) {
    case Id::STRUCT: return LogicalType::STRUCT(inner);
    case Id::LIST: return LogicalType::LIST(inner[0].second);
    case Id::MAP: return LogicalType::MAP(inner[0].second, inner[1].second);
    default: return type;
  }
}

}  // namespace

LogicalType WithVariants(const LogicalType& imported, const iceberg::Type& type) {
  if (type.id == TypeId::kVariant) return LogicalType::VARIANT();
  return ReplaceInner(imported,
                      [&](const LogicalType& inner, size_t i) { return WithVariants(inner, type.fields[i].type); });
}

LogicalType WithoutVariants(const LogicalType& type) {
  if (type.id() == Id::VARIANT) return LogicalType::BLOB;
  return ReplaceInner(type, [](const LogicalType& inner, size_t) { return WithoutVariants(inner); });
}

void RestoreVariants(iceberg::Type& exported, const LogicalType& type) {
  if (type.id() == Id::VARIANT) exported = {TypeId::kVariant};
  for (size_t i = 0; const auto& [name, inner] : InnerTypes(type)) RestoreVariants(exported.fields[i++].type, inner);
}

void ConvertVariants(duckdb::Vector& from, duckdb::Vector& to, idx_t count) {
  if (from.GetType() == to.GetType()) return to.Reference(from);
  if (count == 0) return;
  if (to.GetType().id() == Id::VARIANT) return BlobsToVariants(from, to, count);
  if (from.GetType().id() == Id::VARIANT) return VariantsToBlobs(from, to, count);
  from.Flatten(count);
  duckdb::FlatVector::SetValidity(to, duckdb::FlatVector::Validity(from));
  if (to.GetType().id() == Id::STRUCT) {
    for (const auto& [source, target] :
         std::views::zip(duckdb::StructVector::GetEntries(from), duckdb::StructVector::GetEntries(to)))
      ConvertVariants(*source, *target, count);
    return;
  }
  const idx_t items = duckdb::ListVector::GetListSize(from);
  std::copy_n(duckdb::ListVector::GetData(from), count, duckdb::ListVector::GetData(to));
  duckdb::ListVector::Reserve(to, items);
  ConvertVariants(duckdb::ListVector::GetEntry(from), duckdb::ListVector::GetEntry(to), items);
  duckdb::ListVector::SetListSize(to, items);
}

}  // namespace meltrun::sql
