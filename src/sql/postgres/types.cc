#include "sql/postgres/types.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <array>

namespace meltrun::sql::postgres {
namespace {

using Id = duckdb::LogicalTypeId;

// Where several types are held as the same one, the first is the one that results have.
constexpr auto kBuiltinTypes = std::to_array<BuiltinType>({
    {16, 1000, "bool", "boolean", 1, 'B', Id::BOOLEAN},
    {17, 1001, "bytea", "bytea", -1, 'U', Id::BLOB},
    {20, 1016, "int8", "bigint", 8, 'N', Id::BIGINT},
    {21, 1005, "int2", "smallint", 2, 'N', Id::SMALLINT},
    {23, 1007, "int4", "integer", 4, 'N', Id::INTEGER},
    {pgwire::kTextOid, 1009, "text", "text", -1, 'S', Id::VARCHAR},
    {26, 1028, "oid", "oid", 4, 'N', Id::UINTEGER},
    {700, 1021, "float4", "real", 4, 'N', Id::FLOAT},
    {701, 1022, "float8", "double precision", 8, 'N', Id::DOUBLE},
    {1082, 1182, "date", "date", 4, 'D', Id::DATE},
    {1083, 1183, "time", "time without time zone", 8, 'D', Id::TIME},
    {1114, 1115, "timestamp", "timestamp without time zone", 8, 'D', Id::TIMESTAMP},
    {1184, 1185, "timestamptz", "timestamp with time zone", 8, 'D', Id::TIMESTAMP_TZ},
    {1186, 1187, "interval", "interval", 16, 'T', Id::INTERVAL},
    {1266, 1270, "timetz", "time with time zone", 12, 'D', Id::TIME_TZ},
    {kNumericOid, 1231, "numeric", "numeric", -1, 'N', Id::DECIMAL},
    {2950, 2951, "uuid", "uuid", 16, 'U', Id::UUID},
    {18, 1002, "char", "\"char\"", 1, 'Z', Id::VARCHAR},
    {19, 1003, "name", "name", 64, 'S', Id::VARCHAR},
    {kJsonOid, 199, "json", "json", -1, 'U', Id::VARCHAR},
    {1042, 1014, "bpchar", "character", -1, 'S', Id::VARCHAR},
    {1043, 1015, "varchar", "character varying", -1, 'S', Id::VARCHAR},
    {kJsonbOid, 3807, "jsonb", "jsonb", -1, 'U', Id::VARCHAR},
});

const BuiltinType* FindTypeBy(auto member, auto value) {
  const auto* found = std::ranges::find(kBuiltinTypes, value, member);
  return found == kBuiltinTypes.end() ? nullptr : found;
}

// The nearest type that holds all values of one that PostgreSQL lacks.
Id NearestType(Id id) {
  switch (id) {
    case Id::TINYINT:
    case Id::UTINYINT: return Id::SMALLINT;
    case Id::USMALLINT: return Id::INTEGER;
    case Id::UBIGINT:
    case Id::HUGEINT: return Id::DECIMAL;
    case Id::TIMESTAMP_SEC:
    case Id::TIMESTAMP_MS:
    case Id::TIMESTAMP_NS: return Id::TIMESTAMP;
    default: return FindTypeBy(&BuiltinType::held_as, id) != nullptr ? id : Id::VARCHAR;
  }
}

}  // namespace

std::span<const BuiltinType> BuiltinTypes() { return kBuiltinTypes; }
const BuiltinType* FindType(Oid oid) { return FindTypeBy(&BuiltinType::oid, oid); }
const BuiltinType* FindElementType(Oid array_oid) { return FindTypeBy(&BuiltinType::array_oid, array_oid); }

std::optional<Oid> FindTypeNamed(std::string_view name) {
  absl::ConsumePrefix(&name, "pg_catalog.");
  const bool is_array = absl::ConsumeSuffix(&name, "[]") || absl::ConsumePrefix(&name, "_");
  if (name == "int") name = "int4";
  for (const BuiltinType& type : kBuiltinTypes) {
    if (name == type.name || name == type.sql_name) return is_array ? type.array_oid : type.oid;
  }
  return std::nullopt;
}

pgwire::Column ColumnOf(std::string name, const duckdb::LogicalType& type) {
  if (type.id() == Id::LIST && !duckdb::ListType::GetChildType(type).IsNested()) {
    const pgwire::Column element = ColumnOf("", duckdb::ListType::GetChildType(type));
    return {std::move(name), FindType(element.type)->array_oid, -1, element.modifier};
  }
  if (type.IsNested() || type.IsJSONType()) return {std::move(name), kJsonOid};
  const BuiltinType& builtin = *FindTypeBy(&BuiltinType::held_as, NearestType(type.id()));
  pgwire::Column column{std::move(name), builtin.oid, builtin.length};
  if (type.id() == Id::DECIMAL)
    column.modifier = duckdb::DecimalType::GetWidth(type) * 65'536 + duckdb::DecimalType::GetScale(type) + 4;
  return column;
}

std::string FormatType(Oid oid, int32_t modifier) {
  if (const BuiltinType* element = FindElementType(oid)) return FormatType(element->oid, modifier) + "[]";
  if (oid == kNumericOid && modifier >= 4)
    return fmt::format("numeric({},{})", PrecisionIn(modifier), ScaleIn(modifier));
  const BuiltinType* type = FindType(oid);
  return type != nullptr ? type->sql_name : oid == 0 ? "-" : "???";
}

}  // namespace meltrun::sql::postgres
