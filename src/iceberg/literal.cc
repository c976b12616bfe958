#include "iceberg/literal.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/bytes.h"
#include "base/datetime.h"
#include "base/text.h"
#include "iceberg/variant_json.h"

namespace meltrun::iceberg {
namespace {

using namespace type_ids;

std::string FloatText(const Type& type, double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const std::string text = type.id == kFloat ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

template <class Integer>
std::optional<Literal> IntegerFrom(std::optional<Int128> value) {
  using Limits = std::numeric_limits<Integer>;
  if (!value || *value < Limits::min() || *value > Limits::max()) return std::nullopt;
  return static_cast<int64_t>(*value);
}

std::optional<Int128> InUnits(std::optional<Int128> nanos, int64_t unit) {
  return nanos && *nanos % unit == 0 ? std::optional(*nanos / unit) : std::nullopt;
}

}  // namespace

bool IsNan(const Literal& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr && std::isnan(*number);
}

std::weak_ordering Compare(const Literal& a, const Literal& b) {
  const auto* x = std::get_if<double>(&a);
  const auto* y = std::get_if<double>(&b);
  return x && y ? Compare(*x, *y) : std::compare_weak_order_fallback(a, b);
}

std::string ToBytes(const Type& type, const Literal& value) {
  if (const auto* bytes = std::get_if<std::string>(&value)) return *bytes;
  switch (type.id) {
    case kBoolean: return LittleBytes(std::get<bool>(value));
    case kInt:
    case kDate: return LittleBytes(static_cast<int32_t>(std::get<int64_t>(value)));
    case kFloat: return LittleBytes(static_cast<float>(std::get<double>(value)));
    case kDouble: return LittleBytes(std::get<double>(value));
    case kDecimal: return ToTwosComplement(std::get<Int128>(value));
    default: return LittleBytes(std::get<int64_t>(value));
  }
}

Literal FromBytes(const Type& type, std::string_view bytes) {
  // A bound written before a promotion keeps its old width.
  const bool narrow = bytes.size() == 4;
  switch (type.id) {
    case kString:
    case kUuid:
    case kFixed:
    case kBinary: return std::string(bytes);
    case kBoolean: return bytes.size() == 1 ? Literal(bytes[0] != 0) : Literal();
    case kDecimal:
      return FromTwosComplement(bytes).transform([](Int128 value) { return Literal(value); }).value_or(Literal());
    case kFloat:
    case kDouble:
      if (narrow) return double{LoadLittle<float>(bytes)};
      return bytes.size() == 8 ? Literal(LoadLittle<double>(bytes)) : Literal();
    case kInt:
    case kLong:
    case kDate:
    case kTime:
      if (narrow) return int64_t{LoadLittle<int32_t>(bytes)};
      return bytes.size() == 8 ? Literal(LoadLittle<int64_t>(bytes)) : Literal();
    default:
      if (!type.is_timestamp()) return {};
      if (narrow)
        return IntegerFrom<int64_t>(Int128{LoadLittle<int32_t>(bytes)} * (kDay / type.time_unit())).value_or(Literal());
      return bytes.size() == 8 ? Literal(LoadLittle<int64_t>(bytes)) : Literal();
  }
}

std::string ToText(const Type& type, const Literal& value) {
  if (IsNull(value)) return "null";
  if (type.id == kDate || type.is_timestamp()) {
    // SQL's infinities are the ends of the range.
    const int64_t end = type.id == kDate ? INT32_MAX : INT64_MAX;
    if (value == Literal(end) || value == Literal(-end)) return value == Literal(end) ? "infinity" : "-infinity";
  }
  switch (type.id) {
    case kBoolean: return std::get<bool>(value) ? "true" : "false";
    case kInt:
    case kLong: return fmt::to_string(std::get<int64_t>(value));
    case kFloat:
    case kDouble: return FloatText(type, std::get<double>(value));
    case kDecimal: return Decimal{std::get<Int128>(value), type.scale}.ToString();
    case kDate: return FormatDate(std::get<int64_t>(value));
    case kTime: return FormatTime(std::get<int64_t>(value), kMicrosecond);
    case kString: return std::get<std::string>(value);
    case kVariant: return ToJsonText(DecodeVariant(SplitVariant(std::get<std::string>(value))));
    case kUuid: return FormatUuid(std::get<std::string>(value));
    case kFixed:
    case kBinary: return absl::BytesToHexString(std::get<std::string>(value));
    default: return FormatTimestamp(std::get<int64_t>(value), type.time_unit()) + (type.has_zone() ? "+00:00" : "");
  }
}

std::optional<Literal> FromText(const Type& type, std::string_view text) {
  const auto number = [&](int precision, int scale) {
    return Decimal::Parse(text).and_then([&](const Decimal& decimal) { return decimal.As(precision, scale); });
  };
  const auto instant = [&] {
    return InUnits(ParseTimestamp(text).transform([](const Timestamp& time) { return time.nanos; }), type.time_unit());
  };
  switch (type.id) {
    case kBoolean: return text == "true" || text == "false" ? std::optional<Literal>(text == "true") : std::nullopt;
    case kInt: return IntegerFrom<int32_t>(number(kDecimalPrecisionMax, 0));
    case kLong: return IntegerFrom<int64_t>(number(kDecimalPrecisionMax, 0));
    case kFloat:
      if (float value = 0; absl::SimpleAtof(text, &value)) return double{value};
      return std::nullopt;
    case kDouble:
      if (double value = 0; absl::SimpleAtod(text, &value)) return value;
      return std::nullopt;
    case kDecimal: return number(type.size, type.scale);
    case kDate: return IntegerFrom<int32_t>(instant());
    case kTime: return IntegerFrom<int64_t>(InUnits(ParseTime(text), kMicrosecond));
    case kString: return std::string(text);
    case kUuid: return ParseUuid(text);
    case kBinary: return ParseHex(text);
    case kFixed: return std::ssize(text) == 2L * type.size ? ParseHex(text) : std::nullopt;
    default: return type.is_timestamp() ? IntegerFrom<int64_t>(instant()) : std::nullopt;
  }
}

Literal LiteralAt(const Type& type, const arrow::Array& array, int64_t row) {
  if (array.IsNull(row)) return {};
  if (type.id == kBoolean) return As<arrow::BooleanArray>(array).Value(row);
  if (type.id == kDecimal) return DecimalAt(array, row);
  if (type.id == kVariant) return std::string(BytesAt(array, row));
  return FromBytes(type, BytesAt(array, row));
}

void AppendInteger(TypeId type, int64_t value, arrow::ArrayBuilder& builder) {
  switch (type) {
    case kInt: return Push<arrow::Int32Builder>(builder, static_cast<int32_t>(value));
    case kLong: return Push<arrow::Int64Builder>(builder, value);
    case kDate: return Push<arrow::Date32Builder>(builder, static_cast<int32_t>(value));
    case kTime: return Push<arrow::Time64Builder>(builder, value);
    default: return Push<arrow::TimestampBuilder>(builder, value);
  }
}

void AppendLiteral(const Type& type, const Literal& value, arrow::ArrayBuilder& builder) {
  if (IsNull(value)) return Check(builder.AppendNull());
  switch (type.id) {
    case kBoolean: return Check(As<arrow::BooleanBuilder>(builder).Append(std::get<bool>(value)));
    case kFloat: return Check(As<arrow::FloatBuilder>(builder).Append(static_cast<float>(std::get<double>(value))));
    case kDouble: return Check(As<arrow::DoubleBuilder>(builder).Append(std::get<double>(value)));
    case kDecimal: return AppendDecimal(builder, std::get<Int128>(value));
    case kString:
    case kVariant:
    case kBinary: return Check(As<arrow::BinaryBuilder>(builder).Append(std::get<std::string>(value)));
    case kUuid:
    case kFixed: {
      auto& fixed = As<arrow::FixedSizeBinaryBuilder>(builder);
      Invariant(std::ssize(std::get<std::string>(value)) == fixed.byte_width());
      return Check(fixed.Append(std::get<std::string>(value)));
    }
    default: return AppendInteger(type.id, std::get<int64_t>(value), builder);
  }
}

}  // namespace meltrun::iceberg
