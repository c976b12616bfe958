#include "sql/postgres/casts.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "sql/postgres/value_input.h"

namespace meltrun::sql::postgres {
namespace {

bool IsObjectType(const std::string& name) { return name == "regclass" || name == "regtype" || name == "regnamespace"; }

bool IsTextType(const std::string& name) {
  return name == "text" || name == "varchar" || name == "bpchar" || name == "name" || name == "char";
}

bool IsIntegerType(const std::string& name) { return name == "int2" || name == "int4" || name == "int8"; }
bool IsTimestampType(const std::string& name) { return name == "timestamp" || name == "timestamptz"; }

// Respells the literal of a date or a timestamp where DuckDB would reject it.
ExpressionPtr TimeLiteral(std::string text) {
  static const std::map<std::string, const char*> kWords = {
      {"now", "now()"}, {"today", "current_date"}, {"yesterday", "current_date - 1"}, {"tomorrow", "current_date + 1"}};
  if (const auto word = kWords.find(absl::AsciiStrToLower(text)); word != kWords.end()) return ParseBody(word->second);
  static const RE2 kWithoutDashes(R"(^(\d{4})(\d\d)(\d\d)$)");
  static const RE2 kZoneAfterMinutes(R"(([ T]\d\d?:\d\d)( ?[-+Z]))");
  RE2::Replace(&text, kWithoutDashes, R"(\1-\2-\3)");
  RE2::Replace(&text, kZoneAfterMinutes, R"(\1:00\2)");
  return Constant(text);
}

// Returns the body of a macro for the cast, or "" where DuckDB's own cast is right.
std::string BodyOfCast(const WrittenType& type, bool is_parameter) {
  if (IsObjectType(type.name)) return fmt::format("meltrun_oid_of('{}', CAST($1 AS VARCHAR), true)", type.name);
  if (type.name == "regproc") return "$1";  // The system catalog names its functions in text.
  if (type.name == "oid") return "CAST($1 AS UINTEGER)";
  if (type.name == "jsonb") return "CAST($1 AS JSON)";
  if (IsTimestampType(type.name) && !type.modifiers.empty()) {
    const auto unit_us = static_cast<int>(std::pow(10, 6 - std::clamp<int64_t>(type.modifiers[0], 0, 6)));
    std::string exact = fmt::format("CAST($1 AS {})", type.name);
    if (unit_us == 1) return exact;
    return fmt::format("time_bucket(to_microseconds({}), {} + to_microseconds({}))", unit_us, exact, unit_us / 2);
  }
  // A parameter takes its type from a plain cast.
  if (type.name == "numeric" && type.modifiers.empty() && !is_parameter) return "meltrun_numeric($1)";
  if (!IsTextType(type.name)) return "";
  const std::string text = is_parameter ? "CAST($1 AS VARCHAR)" : "meltrun_text($1)";
  return type.modifiers.empty() ? text : fmt::format("left({}, {})", text, type.modifiers[0]);
}

// Returns null where DuckDB's own cast is to stay, for which it may have changed `value`.
ExpressionPtr CastOfOneValue(const WrittenType& type, ExpressionPtr& value) {
  if (const std::optional<std::string> literal = LiteralText(*value)) {
    if (type.name == "regproc") return Constant(std::string(absl::StripPrefix(*literal, "pg_catalog.")));
    if (type.name == "bytea") return Constant(duckdb::Value::BLOB_RAW(ParseBytea(*literal)));
    if (type.name == "numeric" && type.modifiers.empty()) return Constant(ParseNumeric(*literal));
    if (type.name == "date" || IsTimestampType(type.name)) value = TimeLiteral(*literal);
  }
  const bool is_parameter = value->GetExpressionClass() == duckdb::ExpressionClass::PARAMETER;
  if (const std::string body = BodyOfCast(type, is_parameter); !body.empty()) return Expand(body, value->Copy());
  if (IsIntegerType(type.name) && !is_parameter) WrapIn("meltrun_whole", value);
  if (type.name == "numeric" && !is_parameter)
    value = Expand(fmt::format("meltrun_scaled($1, {})", type.modifiers.size() > 1 ? type.modifiers[1] : 0),
                   std::move(value));
  return nullptr;
}

ExpressionPtr CastOfArray(const WrittenType& type, duckdb::CastExpression& cast) {
  cast.child = AsList(std::move(cast.child));
  if (auto* list = dynamic_cast<duckdb::FunctionExpression*>(cast.child.get());
      list != nullptr && list->function_name == "list_value" && !list->children.empty()) {
    bool is_rewritten = false;
    for (ExpressionPtr& item : list->children) {
      ExpressionPtr rewritten = CastOfOneValue(type, item);
      is_rewritten = rewritten != nullptr;
      if (is_rewritten) item = std::move(rewritten);
    }
    if (is_rewritten) return std::move(cast.child);
  }
  if (IsTextType(type.name) || type.name == "regproc") return Expand("CAST($1 AS VARCHAR[])", std::move(cast.child));
  if (IsObjectType(type.name) || type.name == "oid") return Expand("CAST($1 AS UINTEGER[])", std::move(cast.child));
  return nullptr;
}

}  // namespace

void RewriteCast(ExpressionPtr& expression) {
  auto& cast = expression->Cast<duckdb::CastExpression>();
  if (cast.try_cast) return;
  const WrittenType type = WrittenType::Of(cast);
  if (IsTextType(type.name)) ShowObjectName(cast.child);
  if (ExpressionPtr rewritten = type.is_array ? CastOfArray(type, cast) : CastOfOneValue(type, cast.child))
    expression = std::move(rewritten);
}

ExpressionPtr AsList(ExpressionPtr expression) {
  const std::optional<std::string> text = LiteralText(*expression);
  if (!text || !absl::StripLeadingAsciiWhitespace(*text).starts_with('{')) return expression;
  Expressions items;
  for (const std::optional<std::string>& item : ParseArray(*text))
    items.push_back(Constant(item ? duckdb::Value(*item) : duckdb::Value()));
  return duckdb::make_uniq<duckdb::FunctionExpression>("list_value", std::move(items));
}

void TypeLiteralLike(const duckdb::ParsedExpression& other, ExpressionPtr& expression) {
  static const RE2 kArrayOrFraction(R"(\{.*\}|-?\d*\.\d+)");
  if (const std::optional<std::string> text = LiteralText(*expression); text && RE2::FullMatch(*text, kArrayOrFraction))
    expression = Expand("meltrun_typed_literal($1, $2)", std::move(expression), other.Copy());
}

void ShowObjectName(ExpressionPtr& expression) {
  const auto* call = dynamic_cast<duckdb::FunctionExpression*>(expression.get());
  if (call == nullptr || call->function_name != "meltrun_oid_of" || call->children.empty()) return;
  const std::string alias = expression->GetAlias();
  ExpressionPtr type = call->children[0]->Copy();
  expression->ClearAlias();
  expression = Expand("meltrun_name_of($1, $2)", std::move(type), std::move(expression));
  expression->SetAlias(alias);
}

}  // namespace meltrun::sql::postgres
