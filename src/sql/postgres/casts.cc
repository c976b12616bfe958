#include "sql/postgres/casts.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "sql/postgres/value_input.h"

namespace meltrun::sql::postgres {
namespace {

bool IsObjectType(const std::string& name) { return name == "regclass" || name == "regtype" || name == "regnamespace"; }

bool IsTextType(const std::string& name) {
  return name == "text" || name == "varchar" || name == "bpchar" || name == "name" || name == "char";
}

// Returns null where DuckDB's own cast is right.
ExpressionPtr CastOfOneValue(const WrittenType& type, ExpressionPtr value) {
  const std::optional<std::string> literal = LiteralText(*value);
  if (IsObjectType(type.name))
    return Expand(fmt::format("meltrun_oid_of('{}', CAST($1 AS VARCHAR), true)", type.name), std::move(value));
  // The system catalog names its functions in text.
  if (type.name == "regproc")
    return literal ? Constant(std::string(absl::StripPrefix(*literal, "pg_catalog."))) : std::move(value);
  if (type.name == "oid") return Expand("CAST($1 AS UINTEGER)", std::move(value));
  if (type.name == "jsonb") return Expand("CAST($1 AS JSON)", std::move(value));
  if (type.name == "bytea" && literal) return Constant(duckdb::Value::BLOB_RAW(ParseBytea(*literal)));
  // A parameter takes its type from a plain cast.
  const bool is_parameter = value->GetExpressionClass() == duckdb::ExpressionClass::PARAMETER;
  if (type.name == "numeric" && type.modifiers.empty() && !is_parameter)
    return literal ? Constant(ParseNumeric(*literal)) : Expand("meltrun_numeric($1)", std::move(value));
  if (!IsTextType(type.name)) return nullptr;
  ExpressionPtr text = Expand(is_parameter || literal ? "CAST($1 AS VARCHAR)" : "meltrun_text($1)", std::move(value));
  return type.modifiers.empty() ? std::move(text)
                                : Expand(fmt::format("left($1, {})", type.modifiers[0]), std::move(text));
}

ExpressionPtr CastOfArray(const WrittenType& type, duckdb::CastExpression& cast) {
  cast.child = AsList(std::move(cast.child));
  if (auto* list = dynamic_cast<duckdb::FunctionExpression*>(cast.child.get());
      list != nullptr && list->function_name == "list_value" && !list->children.empty()) {
    bool is_rewritten = false;
    for (ExpressionPtr& item : list->children) {
      ExpressionPtr rewritten = CastOfOneValue(type, item->Copy());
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
  if (ExpressionPtr rewritten = type.is_array ? CastOfArray(type, cast) : CastOfOneValue(type, cast.child->Copy()))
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

void ShowObjectName(ExpressionPtr& expression) {
  const auto* call = dynamic_cast<duckdb::FunctionExpression*>(expression.get());
  if (call == nullptr || call->function_name != "meltrun_oid_of" || call->children.empty()) return;
  const std::string alias = expression->GetAlias();
  Expressions arguments;
  arguments.push_back(call->children[0]->Copy());
  arguments.push_back(std::move(expression));
  arguments[1]->ClearAlias();
  expression = Expand("meltrun_name_of($1, $2)", arguments);
  expression->SetAlias(alias);
}

}  // namespace meltrun::sql::postgres
