#include "connectors/postgres/values.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <charconv>

#include "base/datetime.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/variant_json.h"
#include "net/wire_reader.h"

namespace meltrun::ingest::postgres {
namespace {

using iceberg::Type;
using namespace iceberg::type_ids;

constexpr int64_t kMicrosInDay = kDay / kMicrosecond;
constexpr int32_t kDaysTo2000 = 10'957;  // The server counts dates from 2000-01-01.
// The infinities become the ends of the years 1 to 9999, as they do in Debezium's events.
constexpr int32_t kFirstDay = -719'162;
constexpr int32_t kLastDay = 2'932'896;
constexpr int64_t kFirstMicrosecond = kFirstDay * kMicrosInDay;
constexpr int64_t kLastMicrosecond = (kLastDay + 1) * kMicrosInDay - 1;

// Returns the s of a numeric(p, s), or 0 for a plain numeric.
int DeclaredScale(int modifier) {
  const int stored = std::max(modifier - 4, 0) % 2048;
  return stored < 1024 ? stored : stored - 2048;
}

// The decimal that holds every value of a numeric(p, s), if one does.
std::optional<Type> DeclaredDecimal(int modifier) {
  if (modifier < 4) return std::nullopt;
  const int precision = (modifier - 4) / 65'536;
  const int scale = DeclaredScale(modifier);
  const int digits = scale < 0 ? precision - scale : std::max(precision, scale);
  if (digits > kDecimalPrecisionMax) return std::nullopt;
  return Type::Decimal(digits, std::max(scale, 0));
}

Type ElementType(const TableDefinition::Column& column) {
  switch (column.type) {
    case kBool: return {kBoolean};
    case kInt2:
    case kInt4: return {kInt};
    case kInt8:
    case kOid: return {kLong};
    case kFloat4: return {kFloat};
    case kFloat8: return {kDouble};
    case kNumeric:
      return DeclaredDecimal(column.modifier)
          .value_or(Type::Decimal(kDecimalPrecisionMax, FirstScale(DeclaredScale(column.modifier))));
    case kPgDate: return {kDate};
    case kPgTime: return {kTime};
    case kPgTimestamp: return {kTimestamp};
    case kPgTimestampTz: return {kTimestampTz};
    case kPgUuid: return {kUuid};
    case kBytea: return {kBinary};
    default: return {kString};
  }
}

template <class Builder, class T>
bool Put(arrow::ArrayBuilder& builder, const T& value) {
  Check(As<Builder>(builder).Append(value));
  return true;
}

template <class Builder, class T>
bool Put(arrow::ArrayBuilder& builder, const std::optional<T>& value) {
  return value && Put<Builder>(builder, *value);
}

template <class T>
std::optional<T> Narrowed(std::optional<Int128> value) {
  return value && *value == static_cast<T>(*value) ? std::optional(static_cast<T>(*value)) : std::nullopt;
}

// Rows are compared by their bits, and text has only one NaN.
template <class T>
T WithOneNan(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <class T>
std::optional<T> NumberIn(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// Parses text like "0044-03-15 12:00:00+00 BC" into units of `unit` nanoseconds since 1970.
std::optional<Int128> InstantIn(std::string_view text, int64_t unit) {
  constexpr int64_t kDaysIn400Years = 146'097;
  if (text == "-infinity") return Int128{kFirstMicrosecond} * kMicrosecond / unit;
  if (text == "infinity") return Int128{kLastMicrosecond} * kMicrosecond / unit;
  const bool is_bc = absl::ConsumeSuffix(&text, " BC");
  const size_t dash = text.find('-');
  const std::optional<int> given = NumberIn<int>(text.substr(0, dash));
  if (!given || dash < 4 || dash == std::string_view::npos) return std::nullopt;
  // The calendar repeats, so any year can be read as one with four digits.
  const int year = is_bc ? 1 - *given : *given;
  const int cycles = FloorDivide(year - 2000, 400);
  const std::optional<Timestamp> shifted =
      cycles == 0 ? ParseTimestamp(text) : ParseTimestamp(fmt::format("{}{}", year - 400 * cycles, text.substr(dash)));
  if (!shifted || shifted->nanos % unit != 0) return std::nullopt;
  return (shifted->nanos + Int128{cycles} * kDaysIn400Years * kDay) / unit;
}

std::optional<int64_t> TimeIn(std::string_view text) {
  if (text == "24:00:00") return kMicrosInDay - 1;
  const std::optional<int64_t> nanos = ParseTime(text);
  return nanos && *nanos % kMicrosecond == 0 ? std::optional(*nanos / kMicrosecond) : std::nullopt;
}

std::string_view Unpadded(std::string_view text) { return text.substr(0, text.find_last_not_of(' ') + 1); }

// Decodes a binary numeric as an integer at `scale`. Returns nothing for NaN. The column's declared precision and scale
// bound the digits.
std::optional<Int128> UnscaledNumeric(std::string_view bytes, int scale) {
  constexpr std::array kPowers = {1, 10, 100, 1000, 10'000};
  constexpr uint16_t kNegative = 0x4000;
  net::WireReader wire(bytes);
  const int groups = wire.Take<int16_t>();  // How many groups of four digits there are.
  const int weight = wire.Take<int16_t>();  // The power of 10,000 of the first group.
  const auto sign = wire.Take<uint16_t>();
  wire.Take<int16_t>();
  if (sign > kNegative) return std::nullopt;
  Int128 value = 0;
  int digits_left = 4 * (weight + 1) + scale;
  for (int group = 0; digits_left > 0; ++group, digits_left -= 4) {
    const int digits = group < groups ? wire.Take<uint16_t>() : 0;
    const int count = std::min(digits_left, 4);
    if (__builtin_mul_overflow(value, kPowers[count], &value) ||
        __builtin_add_overflow(value, digits / kPowers[4 - count], &value))
      return std::nullopt;
  }
  return sign == kNegative ? -value : value;
}

std::optional<std::string> VariantIn(std::string_view json) try {
  return EncodeVariant(iceberg::ParseVariant(json));
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Type NaturalType(const TableDefinition::Column& column) {
  Type type = ElementType(column);
  for (int i = 0; i < column.dimensions; ++i) type = Type::List({.name = "element", .type = type});
  return type;
}

bool ScaleFollowsValues(const TableDefinition::Column& column) {
  return column.type == kNumeric && !DeclaredDecimal(column.modifier);
}

bool HasRangeEnds(iceberg::TypeId type) {
  return type == kDate || type == kTime || type == kTimestamp || type == kTimestampTz;
}

RangeEnds RangeEndsOf(iceberg::TypeId type) {
  if (type == kDate) return {kFirstDay, kLastDay};
  if (type == kTime) return {-1, kMicrosInDay - 1};  // Nothing becomes the first time of a day.
  return {kFirstMicrosecond, kLastMicrosecond};
}

UnfitValue::UnfitValue(const std::string& column, const std::string& problem)
    : Error(fmt::format("column {} {}", column, problem),
            fmt::format("Change the value, or give the column another type, like --schema '{} string'.",
                        QuotedName(column))) {}

std::map<std::string, int> WantedScalesIn(const ColumnStates& states) {
  std::map<std::string, int> scales;
  for (const auto& [name, state] : states) {
    if (state.wanted_scale) scales[name] = *state.wanted_scale;
  }
  return scales;
}

void DescribeColumns(const TableDefinition& definition, const Type& row, ColumnStates& states) {
  for (const iceberg::Field& field : row.fields) {
    const TableDefinition::Column& column = *definition.ColumnNamed(field.name);
    ColumnState& state = states[field.name];
    state.is_padded = column.type == kBpchar;
    state.is_key = HasRangeEnds(field.type.id) && std::ranges::contains(definition.key, field.name);
    // An array that is mirrored as one string is not split into its labels.
    state.is_enum = !column.label_stamps.empty() && (column.dimensions == 0 || field.type.id == kList);
  }
}

template <class Builder, class T>
bool ValueWriter::PutInstant(arrow::ArrayBuilder& builder, std::optional<T> value, bool is_stand_in) {
  if (state_.is_key && value) NoteEnd(*value, is_stand_in);
  return Put<Builder>(builder, value);
}

void ValueWriter::NoteEnd(int64_t value, bool is_stand_in) {
  const RangeEnds ends = RangeEndsOf(field_.type.id);
  if (!ends.Has(value)) return;
  const bool is_first = value == ends.first;
  const int itself = is_first ? ColumnState::kFirstItself : ColumnState::kLastItself;
  const int stand_in = is_first ? ColumnState::kFirstAsStandIn : ColumnState::kLastAsStandIn;
  if ((state_.ends & (is_stand_in ? itself : stand_in)) != 0) {
    const char* special = field_.type.id == kTime ? "24:00" : is_first ? "-infinity" : "infinity";
    throw UnfitValue(field_.name, fmt::format("is in the key, and has two values that would be one in the mirror: {}, "
                                              "and the {} {} that it becomes",
                                              special, is_first ? "first" : "last", ToString(field_.type)));
  }
  state_.ends |= is_stand_in ? stand_in : itself;
}

bool ValueWriter::PutElement(const Type& type, arrow::ArrayBuilder& builder, std::string_view& text) {
  if (text.starts_with('{')) return false;
  if (!absl::ConsumePrefix(&text, "\"")) {
    const std::string_view word = text.substr(0, text.find_first_of(",}"));
    text.remove_prefix(word.size());
    return word == "NULL" ? builder.AppendNull().ok() : PutText(type, builder, word);
  }
  std::string value;
  for (; text.size() > 1 && text[0] != '"'; text.remove_prefix(1)) {
    absl::ConsumePrefix(&text, "\\");
    value += text[0];
  }
  return absl::ConsumePrefix(&text, "\"") && PutText(type, builder, value);
}

bool ValueWriter::PutArray(const Type& list, arrow::ArrayBuilder& builder, std::string_view& text) {
  if (!absl::ConsumePrefix(&text, "{")) return false;
  Check(As<arrow::ListBuilder>(builder).Append());
  if (absl::ConsumePrefix(&text, "}")) return true;
  const Type& element = list.fields[0].type;
  do {
    arrow::ArrayBuilder& items = *As<arrow::ListBuilder>(builder).value_builder();
    if (!(element.id == kList ? PutArray(element, items, text) : PutElement(element, items, text))) return false;
  } while (absl::ConsumePrefix(&text, ","));
  return absl::ConsumePrefix(&text, "}");
}

bool ValueWriter::PutText(const Type& type, arrow::ArrayBuilder& builder, std::string_view text) {
  if (state_.is_padded) text = Unpadded(text);
  switch (type.id) {
    case kString:
      if (state_.is_enum) state_.labels.emplace(text);
      return Put<arrow::StringBuilder>(builder, text);
    case kBoolean: return (text == "t" || text == "f") && Put<arrow::BooleanBuilder>(builder, text == "t");
    case kInt: return Put<arrow::Int32Builder>(builder, NumberIn<int32_t>(text));
    case kLong: return Put<arrow::Int64Builder>(builder, NumberIn<int64_t>(text));
    case kFloat: return Put<arrow::FloatBuilder>(builder, NumberIn<float>(text));
    case kDouble: return Put<arrow::DoubleBuilder>(builder, NumberIn<double>(text));
    case kDate:
      return PutInstant<arrow::Date32Builder>(builder, Narrowed<int32_t>(InstantIn(text, kDay)),
                                              text.ends_with("infinity"));
    case kTime: return PutInstant<arrow::Time64Builder>(builder, TimeIn(text), text.starts_with("24"));
    case kTimestamp:
    case kTimestampTz:
    case kTimestampNs:
    case kTimestampTzNs:
      return PutInstant<arrow::TimestampBuilder>(builder, Narrowed<int64_t>(InstantIn(text, type.time_unit())),
                                                 text.ends_with("infinity"));
    case kUuid: return Put<arrow::FixedSizeBinaryBuilder>(builder, ParseUuid(text));
    case kBinary: return absl::ConsumePrefix(&text, "\\x") && Put<arrow::BinaryBuilder>(builder, ParseHex(text));
    case kDecimal: {
      const std::optional<Decimal> number = Decimal::Parse(text);
      const std::optional<Int128> unscaled = number ? number->As(type.size, type.scale) : std::nullopt;
      if (number && !unscaled) state_.wanted_scale = ScaleToHold(*number, type.scale);
      if (unscaled) AppendDecimal(builder, *unscaled);
      return unscaled.has_value();
    }
    case kVariant: return Put<arrow::BinaryBuilder>(builder, VariantIn(text));
    case kList:
      if (text.starts_with('[')) text.remove_prefix(text.find('=') + 1);  // Bounds other than the usual ones.
      return PutArray(type, builder, text) && text.empty();
    default: return false;
  }
}

void ValueWriter::AppendText(std::string_view text) {
  if (!PutText(field_.type, builder_, text)) Refuse(text);
}

void ValueWriter::Refuse(std::string_view text) const {
  throw UnfitValue(field_.name, fmt::format("has a value that does not fit: {}, which a {} cannot hold", Excerpt(text),
                                            ToString(field_.type)));
}

bool ValueWriter::TakesBinary(const TableDefinition::Column& column) const {
  if (column.dimensions > 0 || ScaleFollowsValues(column) || field_.type != ElementType(column)) return false;
  return field_.type.id != kString || column.type == kText || column.type == kVarchar || column.type == kBpchar;
}

void ValueWriter::AppendBinary(Oid type, std::string_view bytes) {
  net::WireReader wire(bytes);
  switch (type) {
    case kBool: Put<arrow::BooleanBuilder>(builder_, wire.Take<int8_t>() != 0); break;
    case kInt2: Put<arrow::Int32Builder>(builder_, wire.Take<int16_t>()); break;
    case kInt4: Put<arrow::Int32Builder>(builder_, wire.Take<int32_t>()); break;
    case kInt8: Put<arrow::Int64Builder>(builder_, wire.Take<int64_t>()); break;
    case kOid: Put<arrow::Int64Builder>(builder_, wire.Take<uint32_t>()); break;
    case kFloat4: Put<arrow::FloatBuilder>(builder_, WithOneNan(std::bit_cast<float>(wire.Take<int32_t>()))); break;
    case kFloat8: Put<arrow::DoubleBuilder>(builder_, WithOneNan(std::bit_cast<double>(wire.Take<int64_t>()))); break;
    case kBpchar: Put<arrow::BinaryBuilder>(builder_, state_.is_padded ? Unpadded(bytes) : bytes); break;
    case kPgTime: {
      const auto micros = wire.Take<int64_t>();
      PutInstant<arrow::Time64Builder, int64_t>(builder_, std::min(micros, kMicrosInDay - 1), micros == kMicrosInDay);
      break;
    }
    case kPgUuid: Put<arrow::FixedSizeBinaryBuilder>(builder_, wire.Bytes(16)); break;
    case kNumeric: {
      const std::optional<Int128> unscaled = UnscaledNumeric(bytes, field_.type.scale);
      if (!unscaled) Refuse("NaN");
      AppendDecimal(builder_, *unscaled);
      break;
    }
    case kPgDate: {
      const auto days = wire.Take<int32_t>();
      if (days != INT32_MAX && days > INT32_MAX - kDaysTo2000) Refuse(FormatDate(int64_t{days} + kDaysTo2000));
      PutInstant<arrow::Date32Builder, int32_t>(builder_,
                                                days == INT32_MIN   ? kFirstDay
                                                : days == INT32_MAX ? kLastDay
                                                                    : days + kDaysTo2000,
                                                days == INT32_MIN || days == INT32_MAX);
      break;
    }
    case kPgTimestamp:
    case kPgTimestampTz: {
      constexpr int64_t kShift = kDaysTo2000 * kMicrosInDay;
      const auto micros = wire.Take<int64_t>();
      if (micros != INT64_MAX && micros >= INT64_MAX - kShift) Refuse(FormatDate(micros / kMicrosInDay + kDaysTo2000));
      PutInstant<arrow::TimestampBuilder, int64_t>(builder_,
                                                   micros == INT64_MIN   ? kFirstMicrosecond
                                                   : micros == INT64_MAX ? kLastMicrosecond
                                                                         : micros + kShift,
                                                   micros == INT64_MIN || micros == INT64_MAX);
      break;
    }
    default: Put<arrow::BinaryBuilder>(builder_, bytes);
  }
}

RowWriter::RowWriter(Type row, ColumnStates* states) : row_(std::move(row)), schema_(ToArrow(row_)) {
  if (states == nullptr) states = &plain_states_;
  for (int i = 0; const iceberg::Field& field : row_.fields)
    values_.emplace_back(field, *builders_.emplace_back(Unwrap(arrow::MakeBuilder(schema_->field(i++)->type()))),
                         (*states)[field.name]);
}

BatchPtr RowWriter::Finish() {
  const int64_t rows = size();
  arrow::ArrayVector columns;
  for (const auto& builder : builders_) columns.push_back(Unwrap(builder->Finish()));
  return arrow::RecordBatch::Make(schema_, rows, std::move(columns));
}

}  // namespace meltrun::ingest::postgres
