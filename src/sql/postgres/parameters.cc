#include "sql/postgres/parameters.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "sql/postgres/value_input.h"

namespace meltrun::sql::postgres {
namespace {

// Text, and a type that is unknown here, leave a literal without a type. DuckDB then casts it to whatever its place
// needs.
ExpressionPtr Typed(ExpressionPtr value, Oid type) {
  const BuiltinType* element = FindElementType(type);
  const BuiltinType* builtin = element != nullptr ? element : FindType(type);
  if (builtin == nullptr || (element == nullptr && builtin->category == 'S' && LiteralText(*value))) return value;
  return Expand(fmt::format("CAST($1 AS \"{}\"{})", builtin->name, element != nullptr ? "[]" : ""), std::move(value));
}

// pgjdbc adds its zone to a date, which PostgreSQL ignores and DuckDB rejects.
std::string WithoutZoneOfDate(std::string text) {
  static const RE2 kDateWithZone(R"(^(\d{4,}-\d\d-\d\d) [+-]\d\d(?::\d\d)*$)");
  RE2::Replace(&text, kDateWithZone, R"(\1)");
  return text;
}

}  // namespace

ExpressionPtr LiteralOf(const pgwire::Parameter& parameter) {
  if (parameter.is_null) return Typed(Constant(duckdb::Value()), parameter.type);
  if (parameter.is_binary) return Constant(ParseBinaryValue(parameter.type, parameter.value));
  const BuiltinType* type = FindType(parameter.type);
  const bool may_be_date = type == nullptr || type->held_as == duckdb::LogicalTypeId::DATE;
  return Typed(Constant(may_be_date ? WithoutZoneOfDate(parameter.value) : parameter.value), parameter.type);
}

ExpressionPtr PlaceholderFor(size_t index, Oid type) {
  // DuckDB's parser would turn a numeric null into a double.
  if (type == kNumericOid) return Constant(duckdb::Value::DECIMAL(int64_t{0}, 18, 0));
  if (FindType(type) != nullptr && FindType(type)->category == 'S') return Constant(duckdb::Value("0"));
  if (type != 0 && type != kUnknownOid) return Typed(Constant(duckdb::Value()), type);
  auto parameter = duckdb::make_uniq<duckdb::ParameterExpression>();
  parameter->identifier = std::to_string(index + 1);
  return parameter;
}

}  // namespace meltrun::sql::postgres
