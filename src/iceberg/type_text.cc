// Types as text and as JSON.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/decimal.h"
#include "base/error.h"
#include "base/text.h"
#include "iceberg/type.h"

namespace meltrun::iceberg {
namespace {

// The first name of each type is Iceberg's; the later ones are those of SQL.
using NamedType = std::pair<std::string_view, TypeId>;
constexpr auto kNames = std::to_array<NamedType>({
    {"unknown", TypeId::kUnknown},
    {"boolean", TypeId::kBoolean},
    {"int", TypeId::kInt},
    {"long", TypeId::kLong},
    {"float", TypeId::kFloat},
    {"double", TypeId::kDouble},
    {"date", TypeId::kDate},
    {"time", TypeId::kTime},
    {"timestamp", TypeId::kTimestamp},
    {"timestamptz", TypeId::kTimestampTz},
    {"timestamp_ns", TypeId::kTimestampNs},
    {"timestamptz_ns", TypeId::kTimestampTzNs},
    {"string", TypeId::kString},
    {"uuid", TypeId::kUuid},
    {"binary", TypeId::kBinary},
    {"variant", TypeId::kVariant},
    {"bool", TypeId::kBoolean},
    {"integer", TypeId::kInt},
    {"bigint", TypeId::kLong},
    {"text", TypeId::kString},
    {"varchar", TypeId::kString},
});

// "map<a, b>" as its head and its arguments.
struct TypeSyntax {
  std::string head;
  std::vector<std::string> arguments;
};

TypeSyntax SplitType(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t open = text.find_first_of("(<[");
  if (open == std::string_view::npos || !std::string_view(")>]").contains(text.back())) {
    return {absl::AsciiStrToLower(text), {}};
  }
  return {absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(0, open))),
          SplitList(text.substr(open + 1, text.size() - open - 2))};
}

std::optional<Type> ParsePrimitive(const TypeSyntax& syntax) {
  std::vector<int> numbers;
  for (const std::string& argument : syntax.arguments) {
    if (!absl::SimpleAtoi(argument, &numbers.emplace_back()) || numbers.back() < 0) return std::nullopt;
  }
  if (syntax.head == "fixed" && numbers.size() == 1 && numbers[0] > 0) return Type{TypeId::kFixed, numbers[0]};
  if (syntax.head == "decimal" || syntax.head == "numeric") {
    if (numbers.size() == 1) numbers.push_back(0);
    if (numbers.size() != 2 || numbers[0] < 1 || numbers[0] > kDecimalPrecisionMax || numbers[1] > numbers[0]) {
      return std::nullopt;
    }
    return Type::Decimal(numbers[0], numbers[1]);
  }
  const auto* named = std::ranges::find(kNames, syntax.head, &NamedType::first);
  return named != kNames.end() && numbers.empty() ? std::optional(Type{named->second}) : std::nullopt;
}

}  // namespace

std::string ToString(const Type& type) {
  switch (type.id) {
    case TypeId::kFixed: return fmt::format("fixed[{}]", type.size);
    case TypeId::kDecimal: return fmt::format("decimal({}, {})", type.size, type.scale);
    case TypeId::kList: return fmt::format("list<{}>", ToString(type.fields[0].type));
    case TypeId::kMap: return fmt::format("map<{}, {}>", ToString(type.fields[0].type), ToString(type.fields[1].type));
    case TypeId::kStruct: {
      std::vector<std::string> members;
      for (const Field& field : type.fields) members.push_back(field.name + ": " + ToString(field.type));
      return fmt::format("struct<{}>", fmt::join(members, ", "));
    }
    case TypeId::kOpaque: return type.opaque_name;
    default: return std::string(std::ranges::find(kNames, type.id, &NamedType::second)->first);
  }
}

Type ParseType(std::string_view text) {
  const TypeSyntax syntax = SplitType(text);
  const auto argument = [&](size_t i) { return Field{.type = ParseType(syntax.arguments[i])}; };
  if ((syntax.head == "list" || syntax.head == "array") && syntax.arguments.size() == 1) return Type::List(argument(0));
  if (syntax.head == "map" && syntax.arguments.size() == 2) return Type::Map(argument(0), argument(1));
  if (syntax.head == "struct" && !syntax.arguments.empty()) {
    Type type = Type::Struct({});
    for (const std::string& member : syntax.arguments) type.fields.push_back(ParseField(member));
    return type;
  }
  if (const auto type = ParsePrimitive(syntax); type && type->id != TypeId::kUnknown) return *type;
  throw Error::Usage(
      fmt::format("\"{}\" is not a type", absl::StripAsciiWhitespace(text)),
      "The types are boolean, int, long, float, double, decimal(P,S) up to 38 digits, date, time, "
      "timestamp, timestamptz, timestamp_ns, timestamptz_ns, string, uuid, binary, fixed[N], variant, list<T>, "
      "map<K,V> and struct<name: T, ...>.");
}

Field ParseField(std::string_view text) {
  const bool quoted = text.starts_with('"') || text.starts_with('`');
  const size_t name_end = text.find_first_of(" :\t", quoted ? text.find(text[0], 1) : 0);
  if (name_end == std::string_view::npos || name_end == 0) {
    throw Error::Usage(fmt::format("\"{}\" is not a name and a type", text), "Write it like \"price decimal(10,2)\".");
  }
  std::string_view type = absl::StripLeadingAsciiWhitespace(text.substr(name_end));
  if (type.starts_with(':')) type.remove_prefix(1);
  return {.name = std::string(Unquoted(text.substr(0, name_end))), .type = ParseType(type)};
}

Json ToJson(const Type& type) {
  if (!type.is_nested()) return ToString(type);
  if (type.id == TypeId::kStruct) {
    Json members = Json::array();
    for (const Field& field : type.fields) {
      members.push_back(
          {{"id", field.id}, {"name", field.name}, {"required", field.required}, {"type", ToJson(field.type)}});
      members.back().update(field.attributes);
    }
    return {{"type", "struct"}, {"fields", members}};
  }
  Json json = {{"type", type.id == TypeId::kList ? "list" : "map"}};
  for (const Field& child : type.fields) {
    json[child.name + "-id"] = child.id;
    json[child.name] = ToJson(child.type);
    if (child.name != "key") json[child.name + "-required"] = child.required;
  }
  return json;
}

Type TypeFromJson(const Json& json) {
  if (json.is_string()) {
    const auto& name = json.get_ref<const std::string&>();
    return ParsePrimitive(SplitType(name)).value_or(Type{.id = TypeId::kOpaque, .opaque_name = name});
  }
  const auto child = [&](const std::string& name) {
    return Field{json.at(name + "-id"), name, TypeFromJson(json.at(name)), json.value(name + "-required", false)};
  };
  const std::string kind = json.value("type", "struct");
  if (kind == "list") return Type::List(child("element"));
  if (kind == "map") return Type::Map(child("key"), child("value"));
  Type type = Type::Struct({});
  for (const Json& member : json.at("fields")) {
    type.fields.push_back({member.at("id"), member.at("name"), TypeFromJson(member.at("type")), member.at("required"),
                           OtherMembers(member, {"id", "name", "type", "required"})});
  }
  return type;
}

}  // namespace meltrun::iceberg
