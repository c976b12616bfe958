#include "sql/postgres/value_input.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/decimal.h"
#include "base/text.h"
#include "net/wire_reader.h"
#include "pgwire/sql_error.h"
#include "sql/postgres/value_output.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::Value;
using pgwire::SqlError;
using Id = duckdb::LogicalTypeId;

SqlError InvalidText(const char* type, std::string_view text) {
  return {pgwire::state::kInvalidTextRepresentation,
          fmt::format("invalid input syntax for type {}: \"{}\"", type, Excerpt(text))};
}

// Keeps infinities infinite.
template <class T>
T SinceUnixEpoch(T value, T epoch) {
  constexpr T kInfinity = std::numeric_limits<T>::max();
  if (value == std::numeric_limits<T>::min()) return -kInfinity;
  return value >= kInfinity - epoch ? kInfinity : value + epoch;
}

Value TakeBinaryNumeric(net::WireReader& bytes) {
  const auto count = bytes.Take<uint16_t>();
  const auto weight = bytes.Take<int16_t>();
  const auto sign = bytes.Take<uint16_t>();
  const auto scale = bytes.Take<uint16_t>();
  if (sign > 0x4000) return ParseNumeric(sign == 0xc000 ? "NaN" : sign == 0xd000 ? "Infinity" : "-Infinity");
  std::vector<uint16_t> digits(count);
  for (uint16_t& digit : digits) digit = bytes.Take<uint16_t>();
  const auto digit_at = [&](int place) { return place >= 0 && place < std::ssize(digits) ? digits[place] : 0; };
  std::string text = sign == 0 ? "0" : "-0";
  for (int place = 0; place <= weight; ++place) text += fmt::format("{:04}", digit_at(place));
  std::string fraction;
  for (int place = weight + 1; fraction.size() < scale; ++place) fraction += fmt::format("{:04}", digit_at(place));
  return ParseNumeric(scale == 0 ? text : text + "." + fraction.substr(0, scale));
}

Value TakeBinaryArray(const BuiltinType& element, net::WireReader& bytes) {
  const auto dimensions = bytes.Take<int32_t>();
  if (dimensions > 1) throw SqlError(pgwire::state::kFeatureNotSupported, "an array may have only one dimension");
  bytes.Bytes(8);  // Whether it has nulls, and the type of its elements.
  duckdb::vector<Value> items;
  duckdb::LogicalType type = element.held_as == Id::DECIMAL ? duckdb::LogicalType::DECIMAL(1, 0) : element.held_as;
  const int32_t count = dimensions == 1 ? bytes.Take<int32_t>() : 0;
  if (dimensions == 1) bytes.Bytes(4);  // The first index.
  for (int32_t i = 0; i < count; ++i) {
    const auto length = bytes.Take<int32_t>();
    items.push_back(length < 0 ? Value() : ParseBinaryValue(element.oid, bytes.Bytes(length)));
    type = duckdb::LogicalType::ForceMaxLogicalType(type, items.back().type());
  }
  return Value::LIST(type, std::move(items));
}

Value TakeBinaryValue(const BuiltinType& type, net::WireReader& bytes) {
  switch (type.held_as) {
    case Id::BOOLEAN: return Value::BOOLEAN(bytes.Take<int8_t>() != 0);
    case Id::SMALLINT: return Value::SMALLINT(bytes.Take<int16_t>());
    case Id::INTEGER: return Value::INTEGER(bytes.Take<int32_t>());
    case Id::UINTEGER: return Value::UINTEGER(bytes.Take<uint32_t>());
    case Id::BIGINT: return Value::BIGINT(bytes.Take<int64_t>());
    case Id::FLOAT: return Value::FLOAT(std::bit_cast<float>(bytes.Take<int32_t>()));
    case Id::DOUBLE: return Value::DOUBLE(std::bit_cast<double>(bytes.Take<int64_t>()));
    case Id::DECIMAL: return TakeBinaryNumeric(bytes);
    case Id::DATE: return Value::DATE(duckdb::date_t(SinceUnixEpoch(bytes.Take<int32_t>(), kEpochDays)));
    case Id::TIMESTAMP:
      return Value::TIMESTAMP(duckdb::timestamp_t(SinceUnixEpoch(bytes.Take<int64_t>(), kEpochMicros)));
    case Id::TIMESTAMP_TZ:
      return Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(SinceUnixEpoch(bytes.Take<int64_t>(), kEpochMicros)));
    case Id::TIME:
    case Id::TIME_TZ: {
      const duckdb::dtime_t time(bytes.Take<int64_t>());
      const int64_t offset = type.held_as == Id::TIME ? 0 : -int64_t{bytes.Take<int32_t>()};
      if (time.micros < 0 || time.micros > duckdb::Interval::MICROS_PER_DAY ||
          std::abs(offset) > duckdb::dtime_tz_t::MAX_OFFSET)
        throw SqlError(pgwire::state::kDatetimeFieldOverflow, "time out of range");
      return type.held_as == Id::TIME ? Value::TIME(time) : Value::TIMETZ({time, static_cast<int32_t>(offset)});
    }
    case Id::INTERVAL: {
      const auto micros = bytes.Take<int64_t>();
      const auto days = bytes.Take<int32_t>();
      return Value::INTERVAL(bytes.Take<int32_t>(), days, micros);
    }
    case Id::UUID: return Value::UUID(FormatUuid(bytes.Bytes(16)));
    case Id::BLOB: return Value::BLOB_RAW(std::string(bytes.Bytes(bytes.rest().size())));
    default:
      if (type.oid == kJsonbOid) bytes.Bytes(1);  // The format's version.
      return {std::string(bytes.Bytes(bytes.rest().size()))};
  }
}

}  // namespace

Value ParseBinaryValue(Oid type, std::string_view bytes) {
  const BuiltinType* plain = FindType(type == kUnknownOid ? pgwire::kTextOid : type);
  const BuiltinType* element = FindElementType(type);
  if (plain == nullptr && element == nullptr)
    throw SqlError(pgwire::state::kFeatureNotSupported,
                   fmt::format("a parameter of the type with OID {} cannot be binary", type), "Send it as text.");
  const auto malformed = [&] {
    return SqlError(pgwire::state::kInvalidBinaryRepresentation,
                    "incorrect binary data format in a parameter of type " + FormatType(type, -1));
  };
  net::WireReader reader(bytes);
  Value value;
  try {
    value = plain != nullptr ? TakeBinaryValue(*plain, reader) : TakeBinaryArray(*element, reader);
  } catch (const SqlError&) {
    throw;
  } catch (const Error&) {
    throw malformed();
  }
  if (!reader.rest().empty()) throw malformed();
  return value;
}

std::vector<std::optional<std::string>> ParseArray(std::string_view text) {
  static const RE2 kElement(R"re((?s)\s*(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^"\\{},])+?))\s*([,}]))re");
  static const RE2 kEscape(R"((?s)\\(.))");
  std::string_view rest = absl::StripAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&rest, "{")) throw InvalidText("array", text);
  std::vector<std::optional<std::string>> items;
  if (absl::StripAsciiWhitespace(rest) == "}") return items;
  for (std::string quoted, plain, end; end != "}";) {
    if (!RE2::Consume(&rest, kElement, &quoted, &plain, &end)) throw InvalidText("array of one dimension", text);
    std::string item = quoted + plain;
    RE2::GlobalReplace(&item, kEscape, R"(\1)");
    items.push_back(absl::EqualsIgnoreCase(plain, "null") ? std::nullopt : std::optional(std::move(item)));
  }
  if (!rest.empty()) throw InvalidText("array", text);
  return items;
}

std::string ParseBytea(std::string_view text) {
  static const RE2 kOctal(R"(\\([0-3][0-7][0-7]))");
  if (text.starts_with("\\x")) {
    std::string digits(text.substr(2));
    std::erase_if(digits, absl::ascii_isspace);
    if (std::optional<std::string> bytes = ParseHex(digits)) return *std::move(bytes);
    throw InvalidText("bytea", text);
  }
  std::string bytes;
  for (std::string_view rest = text; !rest.empty();) {
    int code = '\\';
    if (rest[0] != '\\') {
      code = static_cast<unsigned char>(rest[0]);
      rest.remove_prefix(1);
    } else if (!absl::ConsumePrefix(&rest, "\\\\") && !RE2::Consume(&rest, kOctal, RE2::Octal(&code))) {
      throw InvalidText("bytea", text);
    }
    bytes += static_cast<char>(code);
  }
  return bytes;
}

Value ParseNumeric(std::string_view text) {
  const std::optional<Decimal> exact = Decimal::Parse(absl::StripAsciiWhitespace(text));
  const int scale = exact ? std::max(0, exact->scale) : 0;
  for (int precision = std::max(1, scale); exact && precision <= kDecimalPrecisionMax; ++precision) {
    if (const std::optional<Int128> unscaled = exact->As(precision, scale))
      return Value(Decimal{*unscaled, scale}.ToString()).DefaultCastAs(duckdb::LogicalType::DECIMAL(precision, scale));
  }
  if (double real = 0; absl::SimpleAtod(text, &real)) return Value::DOUBLE(real);
  throw InvalidText("numeric", text);
}

}  // namespace meltrun::sql::postgres
