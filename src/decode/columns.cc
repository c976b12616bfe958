#include "decode/columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/datetime.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using Encoding = ColumnTraits::Encoding;
using Origin = ColumnTraits::Origin;

constexpr const char* kTraitsProperty = "meltrun.columns";
constexpr int kVersion = 1;
constexpr std::array<std::string_view, 4> kOrigins = {"fixed", "untyped", "inferred", "declared"};
constexpr std::array<std::string_view, 11> kEncodings = {
    "", "text", "base64", "hex", "seconds", "millis", "micros", "nanos", "unscaled", "variable-scale", "latin1"};

// The enumerator at the index of `name` in `names`. An unknown name gives the first enumerator.
template <class Enum>
Enum Named(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>((std::ranges::find(names, name) - names.begin()) % std::ssize(names));
}

bool Suits(Encoding encoding, const Type& type) {
  const bool bytes = type.id == TypeId::kBinary || type.id == TypeId::kFixed;
  switch (encoding) {
    case Encoding::kDefault: return true;
    case Encoding::kUnscaled:
    case Encoding::kText: return type.id == TypeId::kDecimal || type.id == TypeId::kVariant;
    case Encoding::kBase64: return type.id == TypeId::kDecimal || bytes;
    case Encoding::kLatin1:
    case Encoding::kHex: return bytes;
    case Encoding::kVariableScale: return false;
    default: return type.is_timestamp() || type.id == TypeId::kTime || type.id == TypeId::kDate;
  }
}

void SetLeafTraits(const Type& type, const std::string& path, const ColumnTraits& traits, Columns& columns) {
  if (!type.is_nested()) columns.traits_by_path[path] = traits;
  for (const iceberg::Field& child : type.fields)
    SetLeafTraits(child.type, ChildPath(path, child.name), traits, columns);
}

void MarkAdaptiveLeaves(Type& type, const std::string& path, bool includes_times, Columns& columns) {
  for (iceberg::Field& child : type.fields)
    MarkAdaptiveLeaves(child.type, ChildPath(path, child.name), includes_times, columns);
  const bool is_wide = type == WideDecimal(type.scale);
  if (is_wide) type.size = kDecimalPrecisionMax;
  if (is_wide || (includes_times && (type.id == TypeId::kTime || type.is_timestamp())))
    columns.traits_by_path[path].adapts = true;
}

// Makes the fields of `type` optional, and removes those that can hold no value: Parquet has no struct without members.
// Returns whether `type` itself can hold a value.
bool MakeOptional(Type& type) {
  // A decimal of over 38 digits is cut to 38, or becomes text if that would leave few digits before the point.
  if (type.id == TypeId::kDecimal && type.size > kDecimalPrecisionMax)
    type =
        type.scale > kDecimalPrecisionMax / 2 ? Type{TypeId::kString} : Type::Decimal(kDecimalPrecisionMax, type.scale);
  std::vector<iceberg::Field> kept;
  for (iceberg::Field& child : type.fields) {
    const bool is_map_key = type.id == TypeId::kMap && kept.empty();
    if (MakeOptional(child.type)) {
      kept.push_back({.name = child.name, .type = child.type, .required = is_map_key});
    } else if (type.id != TypeId::kStruct) {
      return false;
    }
  }
  type.fields = std::move(kept);
  return type.id != TypeId::kUnknown && (!type.is_nested() || !type.fields.empty());
}

// Loads the stored traits that still apply. Another engine may have dropped a column or changed its type since.
void LoadTraits(const Type& type, const std::string& path, const Json& stored, Columns& columns) {
  for (const iceberg::Field& child : type.fields) LoadTraits(child.type, ChildPath(path, child.name), stored, columns);
  const Json* json = FindMember(stored, path);
  if (json == nullptr || !type.is_comparable()) return;
  const ColumnTraits traits{Named<Origin>(kOrigins, json->value("origin", "")),
                            Named<Encoding>(kEncodings, json->value("encoding", "")), json->value("scale", 0)};
  if (traits.origin != Origin::kUntyped || type.id == TypeId::kString) columns.traits_by_path[path] = traits;
}

}  // namespace

std::string ChildPath(const std::string& parent, std::string_view name) {
  const std::string own = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"\\", "\\\\"}, {".", "\\."}});
  return parent.empty() ? own : parent + "." + own;
}

ColumnTraits Columns::TraitsAt(const std::string& path) const {
  const auto traits = traits_by_path.find(path);
  return traits == traits_by_path.end() ? ColumnTraits() : traits->second;
}

void Columns::MarkAdaptive(bool includes_times) { MarkAdaptiveLeaves(row, "", includes_times, *this); }

bool HoldsValues(Type type) { return MakeOptional(type); }

int64_t UnitOf(Encoding encoding) {
  switch (encoding) {
    case Encoding::kSeconds: return kSecond;
    case Encoding::kMillis: return kMillisecond;
    case Encoding::kMicros: return kMicrosecond;
    case Encoding::kNanos: return 1;
    default: return 0;
  }
}

void Columns::Keep(const std::function<bool(const std::string&)>& wants) {
  const Columns all = std::exchange(*this, {});
  for (const iceberg::Field& field : all.row.fields) {
    if (wants(field.name)) CopyColumnFrom(all, field.name);
  }
}

void Columns::CopyColumnFrom(const Columns& other, std::string_view name) {
  const iceberg::Field* field = other.row.Child(name);
  if (field == nullptr || std::ranges::contains(row.fields, field->name, &iceberg::Field::name)) return;
  row.fields.push_back(*field);
  const std::string path = ChildPath("", name);
  for (auto traits = other.traits_by_path.lower_bound(path);
       traits != other.traits_by_path.end() && traits->first.starts_with(path); ++traits) {
    if (traits->first == path || traits->first[path.size()] == '.') traits_by_path.insert(*traits);
  }
}

Columns Columns::Of(const iceberg::TableMetadata& table, Type row,
                    const std::function<bool(const std::string&)>& is_derived) {
  Columns columns;
  columns.row = std::move(row);
  if (!table.properties.contains(kTraitsProperty)) return columns;
  const Json stored = VersionedProperty(table.properties, kTraitsProperty);
  At(fmt::format("the table property {}", kTraitsProperty), [&] {
    for (const auto& [name, type] : PropertiesIn(stored, "inputs")) {
      const iceberg::Field input{.name = name, .type = iceberg::TypeFromJson(stored["inputs"][name])};
      if (columns.row.Child(name) == nullptr) {
        columns.row.fields.push_back(input);
      } else if (is_derived(name)) {
        *columns.row.Child(name) = input;
      }
    }
    LoadTraits(columns.row, "", stored.at("columns"), columns);
  });
  return columns;
}

void Columns::StoreTraits(const Columns& loaded, const std::vector<std::string>& unstored,
                          Properties& properties) const {
  const auto property = properties.find(kTraitsProperty);
  Json stored = property == properties.end() ? Json{{"version", kVersion}, {"columns", Json::object()}}
                                             : Json::parse(property->second);
  Json& known = stored.at("columns");
  for (const auto& [path, traits] : traits_by_path) {
    if (traits == loaded.TraitsAt(path) || (traits.origin == Origin::kUntyped && known.contains(path))) continue;
    Json& json = known[path] = {{"origin", kOrigins[static_cast<size_t>(traits.origin)]}};
    if (traits.encoding != Encoding::kDefault) json["encoding"] = kEncodings[static_cast<size_t>(traits.encoding)];
    if (traits.scale != 0) json["scale"] = traits.scale;
  }
  const bool has_traits = !known.empty();
  for (const std::string& name : unstored) stored["inputs"][name] = ToJson(row.Child(name)->type);
  if (has_traits || !unstored.empty()) properties[kTraitsProperty] = stored.dump();
}

Columns Columns::Described(Type row) {
  MakeOptional(row);
  return {std::move(row)};
}

Columns Columns::Declared(std::string_view text) {
  Columns columns;
  for (const std::string& part : SplitList(text)) {
    std::string_view declaration = part;
    const size_t last_space = part.find_last_of(" \t");
    // In "note text" the last word is the type.
    const bool has_third_word =
        last_space != std::string::npos &&
        part.find_first_of(" \t", part.find_last_of("\"`") + 1) < part.find_last_not_of(" \t", last_space);
    ColumnTraits traits{Origin::kDeclared};
    const std::string word = has_third_word ? absl::AsciiStrToLower(part.substr(last_space + 1)) : "";
    traits.encoding = Named<Encoding>(kEncodings, word);
    if (std::string_view scale = word; absl::ConsumePrefix(&scale, "base64(") && absl::ConsumeSuffix(&scale, ")") &&
                                       absl::SimpleAtoi(scale, &traits.scale)) {
      traits.encoding = Encoding::kUnscaled;
    }
    if (traits.encoding != Encoding::kDefault) declaration = declaration.substr(0, last_space);
    const iceberg::Field field = iceberg::ParseField(declaration);
    if (!Suits(traits.encoding, field.type)) {
      throw Error::Usage(fmt::format("\"{}\" has an encoding that does not suit its type", part),
                         "Times take seconds, millis, micros or nanos; decimals text or base64; binary base64 or hex.");
    }
    if (columns.row.Child(field.name) != nullptr)
      throw Error::Usage(fmt::format("column {} is declared twice", field.name));
    SetLeafTraits(field.type, ChildPath("", field.name), traits, columns);
    columns.row.fields.push_back(field);
  }
  return columns;
}

}  // namespace meltrun::ingest
