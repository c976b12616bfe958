#include "iceberg/variant_json.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/json_value.h"

namespace meltrun::iceberg {
namespace {

using namespace type_ids;
using simdjson::ondemand::json_type;

// The count of a JSON number's digits, from the first that is not 0 to the last such.
size_t SignificantDigits(std::string_view token) {
  token = token.substr(0, token.find_first_of("eE"));
  const size_t first = token.find_first_of("123456789");
  if (first == std::string_view::npos) return 0;
  token = token.substr(first, token.find_last_of("123456789") + 1 - first);
  return token.size() - (token.contains('.') ? 1 : 0);
}

Variant NumberVariant(simdjson::ondemand::value& json) {
  constexpr size_t kDoubleDigitsMax = 17;
  const std::string_view token = absl::StripTrailingAsciiWhitespace(json.raw_json_token());
  if (int64_t integer = 0; json.get(integer) == simdjson::SUCCESS) return {kLong, integer};
  const double real = json.get_double();
  const size_t digits = SignificantDigits(token);
  const bool is_double = digits <= kDoubleDigitsMax && (real != 0 || digits == 0);
  if (is_double && token.find_first_of("eE") != std::string_view::npos) return {kDouble, real};
  if (const auto number = Decimal::Parse(token); number && number->scale <= kDecimalPrecisionMax) {
    const int scale = std::max(number->scale, 0);
    if (const auto unscaled = number->As(kDecimalPrecisionMax, scale)) return {kDecimal, *unscaled, scale};
  }
  if (is_double) return {kDouble, real};
  throw Error(fmt::format("a number would lose digits: {}", Excerpt(token)));
}

Variant VariantAtDepth(simdjson::ondemand::value& json, int depth) {
  if (depth > Variant::kDepthMax) throw Error(fmt::format("it is nested over {} levels deep", Variant::kDepthMax));
  Variant variant;
  switch (json.type()) {
    case json_type::number: return NumberVariant(json);
    case json_type::string: return {kString, std::string(json.get_string().value())};
    case json_type::boolean: return {kBoolean, json.get_bool().value()};
    case json_type::array:
      variant.type = kList;
      for (simdjson::ondemand::value item : json.get_array()) variant.items.push_back(VariantAtDepth(item, depth + 1));
      break;
    case json_type::object:
      variant.type = kStruct;
      for (simdjson::ondemand::field member : json.get_object()) {
        const std::string_view name = member.unescaped_key();
        variant.items.emplace_back(VariantAtDepth(member.value(), depth + 1)).name = name;
      }
      break;
    default:
      if (!json.is_null()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }
  return variant;
}

void AppendVariantJson(std::string& out, const Variant& variant) {
  if (variant.type == kUnknown || variant.type == kDecimal) {
    out += ToText(variant.primitive_type(), variant.value);
  } else if (variant.type == kStruct || variant.type == kList) {
    const bool is_object = variant.type == kStruct;
    out += is_object ? '{' : '[';
    for (const Variant& item : variant.items) {
      if (&item != variant.items.data()) out += ',';
      if (is_object) AppendJsonString(out, item.name);
      if (is_object) out += ':';
      AppendVariantJson(out, item);
    }
    out += is_object ? '}' : ']';
  } else {
    AppendAsJson(out, variant.primitive_type(), variant.value);
  }
}

}  // namespace

Variant VariantOfJson(simdjson::ondemand::value& json) { return VariantAtDepth(json, 0); }

Variant ParseVariant(std::string_view json) {
  thread_local simdjson::ondemand::parser parser;
  // The text is put in an array, since simdjson gives no value for a lone scalar.
  const simdjson::padded_string array(fmt::format("[{}]", json));
  try {
    simdjson::ondemand::document document = parser.iterate(array);
    simdjson::ondemand::value root = document.get_value();
    Variant parsed = VariantAtDepth(root, -1);
    if (parsed.items.size() == 1 && document.at_end()) return std::move(parsed.items[0]);
  } catch (const simdjson::simdjson_error&) {  // NOLINT(bugprone-empty-catch): the error below stands for it.
  }
  throw Error("it is not valid JSON");
}

std::string ToJsonText(const Variant& variant) {
  std::string json;
  AppendVariantJson(json, variant);
  return json;
}

}  // namespace meltrun::iceberg
