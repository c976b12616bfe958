#include "decode/connect_schema.h"

#include <fmt/format.h>

#include "base/units.h"

namespace meltrun::ingest {
namespace {

using iceberg::Field;
using iceberg::Type;
using namespace iceberg::type_ids;
using enum ColumnTraits::Encoding;

using Mapping = std::map<std::string, LogicalType>;

// Converts a Kafka Connect schema to an Iceberg type, and collects the traits of its fields.
class ConnectSchemaConverter {
 public:
  Type Convert(const Json& schema, const std::string& path) {
    const std::string type = schema.at("type");
    const std::string name = OptionalMember<std::string>(schema, "name").value_or("");
    if (name == "org.apache.kafka.connect.data.Decimal") return Decimal(schema.at("parameters"), path);
    if (name == kVariableScaleDecimal) {
      traits_by_path[path] = {.encoding = kVariableScale};
      return WideDecimal();
    }
    const auto child = [&](const Json& own, const std::string& child_name) {
      return Field{.name = child_name, .type = Convert(own, ChildPath(path, child_name))};
    };
    if (type == "array") return Type::List(child(schema.at("items"), "element"));
    if (type == "map") return Type::Map(child(schema.at("keys"), "key"), child(schema.at("values"), "value"));
    if (type == "struct") {
      Type members = Type::Struct({});
      for (const Json& member : schema.at("fields")) members.fields.push_back(child(member, member.at("field")));
      return members;
    }
    static const Mapping kPlainTypes = {
        {"boolean", {kBoolean, kDefault}}, {"int8", {kInt, kDefault}},      {"int16", {kInt, kDefault}},
        {"int32", {kInt, kDefault}},       {"int64", {kLong, kDefault}},    {"float", {kFloat, kDefault}},
        {"float32", {kFloat, kDefault}},   {"double", {kDouble, kDefault}}, {"float64", {kDouble, kDefault}},
        {"string", {kString, kDefault}},   {"bytes", {kBinary, kBase64}},
    };
    if (!kPlainTypes.contains(type))
      throw Error(fmt::format("the schema gives column {} the unknown type {}", path, type));
    const auto [id, encoding] = LogicalTypeNamed(name).value_or(kPlainTypes.at(type));
    traits_by_path[path] = {.encoding = encoding};
    return {id};
  }

  std::map<std::string, ColumnTraits> traits_by_path;

 private:
  Type Decimal(const Json& parameters, const std::string& path) {
    const auto number = [&](const char* name, int fallback) {
      const Json value = parameters.value(name, Json(fallback));
      const int64_t parsed = value.is_string() ? ParseInteger(value.get<std::string>()) : value.get<int64_t>();
      return static_cast<int>(std::clamp<int64_t>(parsed, -1000, 1000));
    };
    const int scale = number("scale", 0);
    traits_by_path[path] = {.encoding = kUnscaled, .scale = scale};
    if (scale > kDecimalPrecisionMax) return {kString};
    const int precision = number("connect.decimal.precision", kDecimalPrecisionMax) - std::min(scale, 0);
    if (precision > kDecimalPrecisionMax) return WideDecimal(scale);
    return Type::Decimal(std::clamp(precision, std::max(scale, 1), kDecimalPrecisionMax), std::max(scale, 0));
  }
};

}  // namespace

std::optional<LogicalType> LogicalTypeNamed(const std::string& name) {
  static const Mapping kTypes = {
      {"io.debezium.data.Uuid", {kUuid, kDefault}},
      {"io.debezium.time.Date", {kDate, kDefault}},
      {"io.debezium.time.IsoDate", {kDate, kDefault}},
      {"io.debezium.time.Time", {kTime, kMillis}},
      {"io.debezium.time.MicroTime", {kTime, kMicros}},
      {"io.debezium.time.NanoTime", {kTime, kNanos}},
      {"io.debezium.time.IsoTime", {kTime, kDefault}},
      {"io.debezium.time.ZonedTime", {kTime, kDefault}},
      {"io.debezium.time.Timestamp", {kTimestamp, kMillis}},
      {"io.debezium.time.MicroTimestamp", {kTimestamp, kMicros}},
      {"io.debezium.time.NanoTimestamp", {kTimestampNs, kNanos}},
      {"io.debezium.time.IsoTimestamp", {kTimestamp, kDefault}},
      {"io.debezium.time.ZonedTimestamp", {kTimestampTz, kDefault}},
      {"org.apache.kafka.connect.data.Date", {kDate, kDefault}},
      {"org.apache.kafka.connect.data.Time", {kTime, kMillis}},
      {"org.apache.kafka.connect.data.Timestamp", {kTimestamp, kMillis}},
      {"uuid", {kUuid, kDefault}},
  };
  const auto type = kTypes.find(name);
  return type == kTypes.end() ? std::nullopt : std::optional(type->second);
}

Columns ColumnsOfConnectSchema(const Json& schema) {
  ConnectSchemaConverter converter;
  Type row = converter.Convert(schema, "");
  if (row.id != kStruct) throw Error("the record's schema is not that of a struct");
  return {std::move(row), std::move(converter.traits_by_path)};
}

}  // namespace meltrun::ingest
