// The part of ValueDecoder for primitive columns. No value is guessed at, and only floating-point columns round.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <arrow/util/decimal.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <charconv>
#include <cmath>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "decode/json_reader.h"
#include "decode/value_decoder.h"
#include "iceberg/literal.h"
#include "iceberg/variant_json.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using namespace iceberg::type_ids;
using Encoding = ColumnTraits::Encoding;
using Origin = ColumnTraits::Origin;
using simdjson::ondemand::json_type;

std::string Quoted(std::string_view text) { return fmt::format("\"{}\"", Excerpt(text)); }

// The text of a JSON number. It checks the syntax, as simdjson does that only for numbers that it parses itself.
std::string_view NumberToken(ValueDecoder::Value& value) {
  const std::string_view token = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
  const std::string_view digits = absl::StripPrefix(token, "-");
  if (digits.empty() || !absl::ascii_isdigit(digits.back()) ||
      (digits.size() > 1 && digits[0] == '0' && absl::ascii_isdigit(digits[1]))) {
    throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
  }
  return token;
}

bool IsWhole(std::string_view token) { return token.find_first_of(".eE") == std::string_view::npos; }

std::optional<Decimal> FromUnscaledBytes(std::string_view base64, int64_t scale) {
  return ParseBase64(base64).and_then([&](const std::string& bytes) { return DecimalOfBytes(bytes, scale); });
}

bool IsDigits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit); }

// The type to infer from `text`. It is a boolean or a number only if the text is the usual way to write one: 007 and
// 1e5 stay strings, but 1.25E+03 does not.
Type InferTypeOfText(std::string_view text) {
  static const RE2 kScientific(R"(\d(\.\d+[eE][-+]?|[eE][-+])\d{1,3})");
  if (absl::EqualsIgnoreCase(text, "true") || absl::EqualsIgnoreCase(text, "false")) return {kBoolean};
  const std::string_view digits = absl::StripPrefix(text, "-");
  const size_t point = digits.find('.');
  const std::string_view whole = digits.substr(0, point);
  if (IsDigits(whole) && (whole.size() == 1 || whole[0] != '0')) {
    if (point == std::string_view::npos) return {iceberg::FromText({kLong}, text) ? kLong : kString};
    if (IsDigits(digits.substr(point + 1))) return {kDouble};
  }
  return {RE2::FullMatch(digits, kScientific) ? kDouble : kString};
}

// Parses 1 to 16 digits, which must lie in a padded record.
uint64_t NumberOf(std::string_view digits) {
  const auto up_to_eight = [](const char* first, size_t count) {
    uint64_t word = (LoadLittle<uint64_t>({first, 8}) & 0x0f0f0f0f0f0f0f0fU) << (64 - 8 * count);
    word = (word * 10 + (word >> 8U)) & 0x00ff00ff00ff00ffU;
    word = (word * 100 + (word >> 16U)) & 0x0000ffff0000ffffU;
    return (word * 10'000 + (word >> 32U)) & 0xffffffffU;
  };
  if (digits.size() <= 8) return up_to_eight(digits.data(), digits.size());
  return up_to_eight(digits.data(), digits.size() - 8) * 100'000'000 + up_to_eight(digits.end() - 8, 8);
}

// Returns false if the integer is out of range. This and ReadReal return no std::optional, as copying one that was just
// made stalls the processor.
bool ReadInteger(std::string_view text, int64_t& number) {
  if (text.size() > 16) return std::from_chars(text.begin(), text.end(), number).ec == std::errc();
  const bool is_negative = text[0] == '-';
  number = static_cast<int64_t>(NumberOf({text.begin() + (is_negative ? 1 : 0), text.end()}));
  if (is_negative) number = -number;
  return true;
}

// Parses an integer or a fraction. Returns false for a number so large that it may be an integer that was rounded.
bool ReadReal(const Scalar& scalar, double& number) {
  static constexpr auto kPowers =
      std::to_array<double>({1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13});
  const std::string_view text = scalar.text;
  if (text.size() > 15)
    return std::from_chars(text.begin(), text.end(), number).ec == std::errc() && std::abs(number) < 0x1p53;
  const bool is_negative = text[0] == '-';
  const char* fraction = text.end() - scalar.decimals;
  number = static_cast<double>(
      NumberOf({text.begin() + (is_negative ? 1 : 0), scalar.decimals > 0 ? fraction - 1 : fraction}));
  // With so few digits, only the division rounds.
  if (const double scale = kPowers[scalar.decimals]; scalar.decimals > 0)
    number = (number * scale + static_cast<double>(NumberOf({fraction, text.end()}))) / scale;
  if (is_negative) number = -number;
  return true;
}

}  // namespace

std::optional<std::string> FromLatin1(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const unsigned lead = Unsigned(text)[i];
    if (lead > 0xc3) return std::nullopt;
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6U | (Unsigned(text)[++i] & 0x3fU));
  }
  return bytes;
}

std::optional<Decimal> DecimalOfBytes(std::string_view bytes, int64_t scale) {
  constexpr int64_t kScaleMax = 1000;
  if (scale > kScaleMax || scale < -kScaleMax || bytes.empty()) return std::nullopt;
  if (const auto unscaled = FromTwosComplement(bytes)) return Decimal{*unscaled, static_cast<int>(scale)};
  // A large scale pads the number with zeros, and without them it may fit.
  const auto wide = arrow::Decimal256::FromBigEndian(Unsigned(bytes), static_cast<int32_t>(bytes.size()));
  return wide.ok() ? Decimal::Parse(fmt::format("{}e{}", wide->ToIntegerString(), -scale)) : std::nullopt;
}

void ValueDecoder::Append(const Scalar& scalar) {
  const Scalar::Kind kind = scalar.kind;
  const iceberg::TypeId type = type_->id;
  if (kind == Scalar::Kind::kNull) return AppendNull();
  if (traits_.origin == Origin::kUntyped || type_->is_nested()) return AppendParsed(scalar.text);
  if (kind == Scalar::Kind::kString) return AppendText(scalar.unquoted());
  if (kind == Scalar::Kind::kBoolean && type == kBoolean) return AppendBoolean(scalar.text[0] == 't');
  if (kind == Scalar::Kind::kInteger && (type == kLong || type == kInt || IsTemporal(*type_))) {
    if (int64_t number = 0; ReadInteger(scalar.text, number)) return AppendInt64(number);
  } else if ((kind == Scalar::Kind::kInteger || kind == Scalar::Kind::kFraction) && type_->is_floating()) {
    if (double number = 0; ReadReal(scalar, number)) return AppendFloating(number, scalar.text);
  }
  AppendParsed(scalar.text);
}

// Appends a scalar by way of the parser. It is put in an array, since simdjson gives no value for a lone scalar.
void ValueDecoder::AppendParsed(std::string_view scalar) {
  thread_local std::string array;
  array.assign("[").append(scalar).append("]").reserve(scalar.size() + 2 + kRecordPadding);
  simdjson::ondemand::document document = IterateJson(array);
  Value value = document.at(0);
  Append(value);
}

void ValueDecoder::AppendPrimitive(Value& value, json_type kind) {
  if (kind == json_type::string) return AppendText(value.get_string());
  if (type_->id == kVariant) return AppendVariant([&] { return EncodeVariant(iceberg::VariantOfJson(value)); });
  if (kind == json_type::number) return AppendNumber(value);
  if (kind == json_type::boolean && type_->id == kBoolean) return AppendBoolean(value.get_bool());
  if (kind == json_type::object && (traits_.encoding == Encoding::kVariableScale || type_->id == kDecimal)) {
    Object parts = value.get_object();
    int64_t scale = 0;
    std::string_view bytes;
    const bool complete =
        parts["scale"].get(scale) == simdjson::SUCCESS && parts["value"].get(bytes) == simdjson::SUCCESS;
    if (const auto number = complete ? FromUnscaledBytes(bytes, scale) : std::nullopt) return AppendExact(*number);
    Refuse("an object that is not a decimal of up to 38 digits");
  }
  const std::string_view json = absl::StripTrailingAsciiWhitespace(value.raw_json().value());
  if (!Json::accept(json)) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  if (type_->id != kString || traits_.origin != Origin::kDeclared) Refuse(json);
  AppendText(json);
}

// Throws if the integer `token` was rounded to `number`, in a column that is only inferred to be floating-point.
void ValueDecoder::RequireUnrounded(double number, std::string_view token) const {
  if (traits_.origin != Origin::kInferred || !IsWhole(token) || fmt::format("{:.0f}", number) == token) return;
  Refuse(token, {SchemaRemedy("keep every digit, in a new table", "decimal(38,9)"),
                 SchemaRemedy("round it and go on", "double")});
}

void ValueDecoder::AppendNumber(Value& value) {
  int64_t integer = 0;
  if (type_->is_floating()) {
    const double number = value.get_double();
    if (std::abs(number) >= 0x1p53 && std::abs(number) <= 0x1p64) RequireUnrounded(number, NumberToken(value));
    return AppendFloating(number, value.raw_json_token());
  }
  switch (type_->id) {
    case kInt:
    case kLong:
      if (value.get(integer) != simdjson::SUCCESS || (type_->id == kInt && !std::in_range<int32_t>(integer)))
        return AppendIntegerText(NumberToken(value));
      return iceberg::AppendInteger(type_->id, integer, *builder_);
    case kDecimal:
      if (traits_.encoding == Encoding::kDefault) RequestEncoding(Encoding::kText);
      if (const auto number = Decimal::Parse(NumberToken(value))) return AppendExact(*number);
      break;
    case kString:
      if (traits_.origin == Origin::kDeclared || traits_.encoding == Encoding::kUnscaled)
        return AppendBytes(NumberToken(value));
      if (traits_.adapts && value.get(integer) == simdjson::SUCCESS)
        return AppendTime(integer, UnitOf(traits_.encoding));
      break;
    case kBoolean:  // MySQL sends its booleans as numbers.
      if (traits_.origin == Origin::kDeclared && value.get(integer) == simdjson::SUCCESS &&
          (integer == 0 || integer == 1))
        return AppendBoolean(integer == 1);
      break;
    default:
      if (!IsTemporal(*type_)) break;
      if (value.get(integer) == simdjson::SUCCESS) return AppendTime(integer, UnitOf(traits_.encoding));
      if (const auto number = Decimal::Parse(NumberToken(value)); number && traits_.encoding == Encoding::kSeconds) {
        if (const auto nanos = number->As(kDecimalPrecisionMax, 9)) return AppendNanos(*nanos, NumberToken(value));
      }
  }
  Refuse(NumberToken(value));
}

// Appends a number that is too large for its integer column, or is written with a point or an exponent.
void ValueDecoder::AppendIntegerText(std::string_view token) {
  if (const auto literal = iceberg::FromText(*type_, token)) return iceberg::AppendLiteral(*type_, *literal, *builder_);
  if (type_->id == kInt && traits_.origin != Origin::kDeclared && iceberg::FromText({kLong}, token))
    RequestType(Type{kLong});
  if (traits_.origin == Origin::kInferred)
    RequestType(IsWhole(token) ? Type::Decimal(kDecimalPrecisionMax, 0) : Type{kDouble});
  Refuse(token);
}

void ValueDecoder::AppendBoolean(bool value) {
  if (type_->id == kBoolean) return Push<arrow::BooleanBuilder>(*builder_, value);
  if (type_->id != kString || traits_.origin != Origin::kDeclared) Refuse(value ? "true" : "false");
  AppendBytes(value ? "true" : "false");
}

void ValueDecoder::AppendInt64(int64_t number) {
  if (type_->id == kLong) return Push<arrow::Int64Builder>(*builder_, number);
  if (type_->id == kInt && std::in_range<int32_t>(number)) return iceberg::AppendInteger(kInt, number, *builder_);
  if (IsTemporal(*type_)) return AppendTime(number, UnitOf(traits_.encoding));
  if (type_->id == kBoolean && (number == 0 || number == 1)) return AppendBoolean(number == 1);
  if (const auto real = static_cast<double>(number); type_->is_floating() && std::abs(real) >= 0x1p53)
    RequireUnrounded(real, std::to_string(number));
  if (type_->id == kInt) return AppendIntegerText(std::to_string(number));
  AppendExact({number, 0});
}

void ValueDecoder::AppendDouble(double number) {
  if (is_item_ && std::abs(number) < 256 && number == std::trunc(number))
    MatchPlaceholderCode(static_cast<int64_t>(number));
  if (type_->id == kDouble) return Push<arrow::DoubleBuilder>(*builder_, number);
  if (type_->id == kFloat && static_cast<float>(number) == number) return AppendFloating(number, "");
  AppendUntypedText(fmt::to_string(number), /*may_infer=*/false);
}

void ValueDecoder::RequireUtf8(std::string_view text) const {
  unsigned bits = 0;
  for (const uint8_t byte : std::span(Unsigned(text), text.size())) bits |= byte;
  if (bits >= 0x80 && !simdjson::validate_utf8(text))
    Refuse("text that is not UTF-8", {Remedy::EditInput(kEncodingHint)});
}

void ValueDecoder::AppendString(std::string_view text) {
  RequireUtf8(text);
  AppendText(text, /*is_untyped_text=*/type_->id == kVariant);
}

void ValueDecoder::AppendVariant(absl::FunctionRef<std::string()> encode) {
  std::string encoded;
  try {
    encoded = encode();
  } catch (const Error& error) {
    throw Error(fmt::format("column {} is a variant and cannot hold this value: {}", name(), error.reason()),
                {Remedy::EditInput()});
  }
  PushBytes(*builder_, encoded);
}

void ValueDecoder::AppendBinary(std::string_view bytes) {
  if (TakesPlaceholder(bytes)) return;
  if (type_->id == kUuid && bytes.size() == 16)
    return Check(As<arrow::FixedSizeBinaryBuilder>(*builder_).Append(bytes));
  if (type_->id == kString) return AppendString(bytes);
  if (type_->id != kBinary && type_->id != kFixed) Refuse("bytes");
  AppendBytes(bytes);
}

void ValueDecoder::AppendUntypedText(std::string_view text, bool may_infer) {
  RequireUtf8(text);
  if (traits_.origin == Origin::kUntyped) return ReportFirstType(may_infer ? InferTypeOfText(text) : Type{kString});
  if (type_->id == kString) return AppendText(text);
  if (type_->id == kBoolean && InferTypeOfText(text).id == kBoolean)
    return AppendBoolean(absl::EqualsIgnoreCase(text, "true"));
  const bool is_number = type_->id == kInt || type_->id == kLong || type_->id == kDouble;
  if (is_number && traits_.origin == Origin::kInferred && InferTypeOfText(text).id == kString) {
    // A value like 01067 shows that the column holds codes. The earlier values convert to text without loss.
    if (type_->id == kLong && !key_only() && IsDigits(absl::StripPrefix(text, "+"))) RequestType(Type{kString});
    if (!text.contains('e') && !text.contains('E')) Refuse(Quoted(text));
  }
  if (int64_t number = 0; std::from_chars(text.begin(), text.end(), number) == std::from_chars_result{text.end(), {}}) {
    const bool counts = IsTemporal(*type_) ? UnitOf(traits_.encoding) != 0 : is_number || type_->id == kBoolean;
    if (counts) return AppendInt64(number);
  }
  if (type_->id == kInt || type_->id == kLong) return AppendIntegerText(text);
  AppendText(text, /*is_untyped_text=*/true);
}

void ValueDecoder::AppendFloating(double number, std::string_view shown) {
  if (type_->id == kDouble) return Push<arrow::DoubleBuilder>(*builder_, number);
  if (std::isinf(static_cast<float>(number)) && !std::isinf(number)) Refuse(shown);
  Check(As<arrow::FloatBuilder>(*builder_).Append(static_cast<float>(number)));
}

void ValueDecoder::AppendExact(const Decimal& number) {
  if (type_->id == kDecimal) {
    if (const auto unscaled = number.As(type_->size, type_->scale)) return AppendDecimal(*builder_, *unscaled);
    const bool may_grow = traits_.adapts || traits_.origin == Origin::kInferred;
    if (const auto scale = may_grow ? ScaleToHold(number, type_->scale) : std::nullopt)
      RequestType(Type::Decimal(kDecimalPrecisionMax, *scale));
    Refuse(number.ToString(), {Remedy::EditInput(), SchemaRemedy("keep every value as text", "string")});
  }
  const auto literal = type_->id == kString || type_->is_floating() || type_->id == kInt || type_->id == kLong
                           ? iceberg::FromText(*type_, number.ToString())
                           : std::nullopt;
  if (!literal && type_->id == kLong && traits_.origin == Origin::kInferred) {
    if (const auto scale = ScaleToHold(number, 0)) RequestType(Type::Decimal(kDecimalPrecisionMax, *scale));
  }
  if (!literal) Refuse(number.ToString());
  iceberg::AppendLiteral(*type_, *literal, *builder_);
}

void ValueDecoder::AppendBytes(std::string_view bytes) {
  if (type_->id != kFixed) return PushBytes(*builder_, bytes);
  if (std::ssize(bytes) != type_->size) Refuse(fmt::format("{} bytes", bytes.size()));
  Check(As<arrow::FixedSizeBinaryBuilder>(*builder_).Append(bytes));
}

// Parses a string for a decimal column. Without a schema it may be digits or Debezium's base64. The first value that
// can only be one of the two decides the column's encoding.
Decimal ValueDecoder::DecimalIn(std::string_view text) const {
  if (traits_.encoding == Encoding::kBase64) RequestEncoding(Encoding::kUnscaled, type_->scale);
  const bool is_unscaled = traits_.encoding == Encoding::kUnscaled;
  const auto number = is_unscaled ? FromUnscaledBytes(text, traits_.scale) : Decimal::Parse(text);
  if (traits_.encoding == Encoding::kDefault) {
    const auto decoded = layout_->dialect.has_changes() ? FromUnscaledBytes(text, type_->scale) : std::nullopt;
    if (number && decoded) {
      Refuse(Quoted(text) + ", which could be digits or base64",
             {SchemaRemedy("read digits", ToString(*type_) + " text"),
              SchemaRemedy("read base64", ToString(*type_) + " base64")});
    }
    if (number) RequestEncoding(Encoding::kText);
    if (decoded) RequestEncoding(Encoding::kUnscaled, type_->scale);
  }
  if (!number) Refuse(Quoted(text));
  return *number;
}

void ValueDecoder::AppendText(std::string_view text, bool is_untyped_text) {
  if (TakesPlaceholder(text)) return;
  if (type_->id == kString && traits_.encoding != Encoding::kUnscaled && !traits_.adapts)
    return PushBytes(*builder_, text);
  AppendEncoded(text, is_untyped_text);
}

// Appends text that encodes a value of another type, such as a decimal, bytes or a time.
void ValueDecoder::AppendEncoded(std::string_view text, bool is_untyped_text) {
  if (type_->id == kDecimal || traits_.encoding == Encoding::kUnscaled) return AppendExact(DecimalIn(text));
  if (type_->id == kBinary || type_->id == kFixed) {
    if (const auto bytes = traits_.encoding == Encoding::kLatin1 ? FromLatin1(text) : std::nullopt)
      return AppendBytes(*bytes);
    const bool is_hex = traits_.encoding == Encoding::kHex ||
                        (traits_.encoding == Encoding::kDefault && !layout_->dialect.has_changes());
    if (const auto bytes = is_hex ? ParseHex(text) : ParseBase64(text)) return AppendBytes(*bytes);
    const std::string other = is_hex ? "base64" : "hex";
    Refuse(Quoted(text), {SchemaRemedy("read it as " + other, "binary " + other)});
  }
  if (type_->id == kVariant) {
    // Debezium and Canal send a JSON column as a string. Maxwell and MongoDB's documents have it as it is.
    const bool is_json = is_untyped_text || traits_.encoding == Encoding::kText ||
                         (layout_->dialect.has_changes() && layout_->dialect.known_style() != RecordStyle::kMaxwell &&
                          !layout_->source.has_documents);
    return AppendVariant([&] {
      return EncodeVariant(is_json ? iceberg::ParseVariant(text) : iceberg::Variant{kString, std::string(text)});
    });
  }
  if (IsTemporal(*type_) || traits_.adapts) return AppendTemporalText(text);
  if (const auto literal = type_->is_nested() ? std::nullopt : iceberg::FromText(*type_, text)) {
    // JSON has no way but a string to write NaN and the infinities.
    const bool is_special =
        type_->is_floating() && !std::isfinite(std::get<double>(*literal)) && !absl::ascii_isdigit(text.back());
    if (type_->id == kUuid || is_special || traits_.origin == Origin::kDeclared || is_map_key_ || is_untyped_text ||
        traits_.encoding == Encoding::kText) {
      return iceberg::AppendLiteral(*type_, *literal, *builder_);
    }
  }
  Refuse(Quoted(text));
}

}  // namespace meltrun::ingest
