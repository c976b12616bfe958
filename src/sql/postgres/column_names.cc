#include "sql/postgres/column_names.h"

#include <duckdb/parser/query_node/select_node.hpp>

#include "sql/postgres/calls.h"

namespace meltrun::sql::postgres {
namespace {

constexpr const char* kNoName = "?column?";

// The function's name in PostgreSQL. DuckDB's parser has replaced some, and has made calls of some operators.
std::string WrittenNameOf(const std::string& function) {
  static const std::map<std::string, std::string> kWrittenNames = {{"count_star", "count"},
                                                                   {"list_value", "array"},
                                                                   {"trim", "btrim"},
                                                                   {"quantile_cont", "percentile_cont"},
                                                                   {"quantile_disc", "percentile_disc"},
                                                                   {"regexp_full_match", kNoName}};
  if (function.ends_with("like_escape")) return kNoName;
  return kWrittenNames.contains(function) ? kWrittenNames.at(function) : function;
}

std::string NameOfSubquery(const duckdb::SubqueryExpression& subquery) {
  if (subquery.subquery_type == duckdb::SubqueryType::EXISTS) return "exists";
  const auto* select = dynamic_cast<const duckdb::SelectNode*>(subquery.subquery->node.get());
  if (subquery.subquery_type != duckdb::SubqueryType::SCALAR || select == nullptr) return kNoName;
  const duckdb::ParsedExpression& first = *select->select_list.at(0);
  // For ARRAY(SELECT ...), the parser makes up a CASE around array_agg().
  if (first.GetExpressionClass() == duckdb::ExpressionClass::CASE && !first.GetQueryLocation().IsValid())
    return "array";
  return first.HasAlias() ? first.GetAlias() : ColumnNameOf(first);
}

// The name that an expression takes from a column or a function, even through a cast.
std::string OwnNameOf(const duckdb::ParsedExpression& expression) {
  using enum duckdb::ExpressionType;
  if (const auto* window = dynamic_cast<const duckdb::WindowExpression*>(&expression))
    return WrittenNameOf(window->function_name);
  switch (expression.GetExpressionType()) {
    case COLUMN_REF: return expression.Cast<duckdb::ColumnRefExpression>().GetColumnName();
    case CASE_EXPR: return OwnNameOf(*expression.Cast<duckdb::CaseExpression>().else_expr);
    case OPERATOR_CAST: return OwnNameOf(*expression.Cast<duckdb::CastExpression>().child);
    case ARRAY_EXTRACT:
    case ARRAY_SLICE: return OwnNameOf(*expression.Cast<duckdb::OperatorExpression>().children.at(0));
    case ARRAY_CONSTRUCTOR: return "array";
    case OPERATOR_COALESCE: return "coalesce";
    case GROUPING_FUNCTION: return "grouping";
    case SUBQUERY: return NameOfSubquery(expression.Cast<duckdb::SubqueryExpression>());
    case FUNCTION: {
      const auto& call = expression.Cast<duckdb::FunctionExpression>();
      if (call.is_operator) return kNoName;
      return IsExtract(call) ? "extract" : WrittenNameOf(call.function_name);
    }
    default: return kNoName;
  }
}

}  // namespace

std::string ColumnNameOf(const duckdb::ParsedExpression& expression) {
  if (std::string name = OwnNameOf(expression); name != kNoName) return name;
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::CASE) return "case";
  const auto* cast = dynamic_cast<const duckdb::CastExpression*>(&expression);
  // The parser makes casts of TRUE and FALSE.
  if (cast == nullptr || (!cast->GetQueryLocation().IsValid() && WrittenType::Of(*cast).name == "bool")) return kNoName;
  return WrittenType::Of(*cast).name;
}

}  // namespace meltrun::sql::postgres
