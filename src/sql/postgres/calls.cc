#include "sql/postgres/calls.h"

#include <absl/strings/match.h>

#include <array>
#include <duckdb/parser/query_node/select_node.hpp>

#include "sql/postgres/casts.h"
#include "sql/postgres/syntax.h"
#include "sql/postgres/system_catalog.h"

namespace meltrun::sql::postgres {
namespace {

// The functions whose names start with meltrun_ are in functions.cc.
constexpr auto kDialectMacros = std::to_array<Macro>({
    {"/", 2, "meltrun_divide($1, $2)"},
    {"%", 2, "meltrun_remainder($1, $2)"},
    {"mod", 2, "meltrun_remainder($1, $2)"},
    {kMatchOperator, 1, "~$1"},
    {kMatchOperator, 2, "regexp_matches($1, $2, 's')"},
    {kMismatchOperator, 2, "NOT regexp_matches($1, $2, 's')"},
    {"~*", 2, "regexp_matches($1, $2, 'si')"},
    {"!~*", 2, "NOT regexp_matches($1, $2, 'si')"},
    {"~~", 2, R"(like_escape($1, $2, '\'))"},
    {"!~~", 2, R"(not_like_escape($1, $2, '\'))"},
    {"~~*", 2, R"(ilike_escape($1, $2, '\'))"},
    {"!~~*", 2, R"(not_ilike_escape($1, $2, '\'))"},
    {"array_lower", 2, "CASE WHEN len($1) > 0 THEN 1 END"},
    {"array_upper", 2, "CAST(nullif(len($1), 0) AS INTEGER)"},
    {"generate_series", 2, "unnest(generate_series($1, $2))"},
    {"generate_series", 3, "unnest(generate_series($1, $2, $3))"},
});

const Macro* FindMacro(const duckdb::FunctionExpression& call) {
  const auto fits = [&](const Macro& macro) {
    return macro.name == call.function_name &&
           (macro.argument_count == Macro::kAny || macro.argument_count == std::ssize(call.children));
  };
  for (const std::span<const Macro> macros : {std::span<const Macro>(kDialectMacros), SystemMacros()}) {
    if (const auto found = std::ranges::find_if(macros, fits); found != macros.end()) return &*found;
  }
  return nullptr;
}

// DuckDB's own LIKE has no escape character, and is faster.
bool IsLikeWithoutEscapes(const duckdb::FunctionExpression& call) {
  return call.function_name.contains("~~") && call.children.size() == 2 &&
         !LiteralText(*call.children[1]).value_or("\\").contains('\\');
}

// DuckDB's sum of any integers is a HUGEINT. In PostgreSQL it is a bigint unless they are bigints, which decides how it
// is divided. The minimum only shows the type of what is summed, and is never computed.
ExpressionPtr TypedSum(ExpressionPtr sum, ExpressionPtr minimum) {
  Expressions arguments;
  arguments.push_back(std::move(sum));
  arguments.push_back(std::move(minimum));
  for (const ExpressionPtr& argument : arguments) argument->ClearAlias();
  return duckdb::make_uniq<duckdb::FunctionExpression>("meltrun_sum", std::move(arguments));
}

// The items of a constant array, or nothing if `array` is none.
std::optional<Expressions> ItemsOf(const duckdb::ParsedExpression& array) {
  Expressions items;
  if (const auto* cast = dynamic_cast<const duckdb::CastExpression*>(&array)) {
    // The items' type is that of the array's first element.
    std::optional<Expressions> inner = ItemsOf(*cast->child);
    if (!inner || inner->size() > 1'000) return std::nullopt;
    for (ExpressionPtr& item : *inner) {
      ExpressionPtr one = Expand("list_value($1)", std::move(item));
      items.push_back(
          Expand("list_extract($1, 1)", duckdb::make_uniq<duckdb::CastExpression>(cast->cast_type, std::move(one))));
    }
    return items;
  }
  if (const auto* call = dynamic_cast<const duckdb::FunctionExpression*>(&array);
      call != nullptr && call->function_name == "list_value") {
    for (const ExpressionPtr& item : call->children) items.push_back(item->Copy());
    return items;
  }
  const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(&array);
  if (constant == nullptr || constant->value.IsNull() || constant->value.type().id() != duckdb::LogicalTypeId::LIST)
    return std::nullopt;
  for (const duckdb::Value& item : duckdb::ListValue::GetChildren(constant->value)) items.push_back(Constant(item));
  return items;
}

}  // namespace

void RewriteCall(ExpressionPtr& expression) {
  auto& call = expression->Cast<duckdb::FunctionExpression>();
  if (call.order_bys) PlaceNulls(call.order_bys->orders);
  if (call.schema == "information_schema") call.schema.clear();
  if (call.function_name == "json_build_object") call.function_name = "json_object";
  if (call.function_name == "sum" && call.children.size() == 1) {
    ExpressionPtr minimum = Expand("min($1)", call.children);
    expression = TypedSum(std::move(expression), std::move(minimum));
  } else if (call.function_name == "unnest" && call.children.size() == 1) {
    call.children[0] = AsList(std::move(call.children[0]));
  } else if (const Macro* macro = FindMacro(call); macro != nullptr && !IsLikeWithoutEscapes(call)) {
    expression = Expand(macro->body, call.children);
  }
}

void RewriteWindow(ExpressionPtr& expression) {
  auto& window = expression->Cast<duckdb::WindowExpression>();
  PlaceNulls(window.orders);
  PlaceNulls(window.arg_orders);
  if (window.function_name != "sum" || window.children.size() != 1) return;
  ExpressionPtr first = window.Copy();
  first->Cast<duckdb::WindowExpression>().function_name = "min";
  expression = TypedSum(std::move(expression), std::move(first));
}

// DuckDB's parser has made `x = ANY(SELECT unnest(array))` of it.
void RewriteAny(ExpressionPtr& expression) {
  auto& any = expression->Cast<duckdb::SubqueryExpression>();
  const auto* select = dynamic_cast<duckdb::SelectNode*>(any.subquery->node.get());
  if (any.subquery_type != duckdb::SubqueryType::ANY || any.comparison_type != duckdb::ExpressionType::COMPARE_EQUAL ||
      select == nullptr || select->from_table->type != duckdb::TableReferenceType::EMPTY_FROM || select->where_clause ||
      !select->modifiers.empty() || select->select_list.size() != 1)
    return;
  const auto* call = dynamic_cast<duckdb::FunctionExpression*>(select->select_list[0].get());
  if (call == nullptr || !absl::EqualsIgnoreCase(call->function_name, "unnest") || call->children.size() != 1) return;
  std::optional<Expressions> items = ItemsOf(*call->children[0]);
  if (!items) {  // DuckDB cannot unnest a column of a query that is two levels further out.
    Expressions arguments;
    arguments.push_back(std::move(any.child));
    arguments.push_back(call->children[0]->Copy());
    expression = Expand(
        "CASE WHEN len($2) = 0 THEN false ELSE list_contains($2, $1) OR "
        "CASE WHEN len($2) = list_count($2) THEN false END END",
        arguments);
    return;
  }
  if (items->empty()) {
    expression = Constant(duckdb::Value::BOOLEAN(false));
    return;
  }
  items->insert(items->begin(), std::move(any.child));
  expression = duckdb::make_uniq<duckdb::OperatorExpression>(duckdb::ExpressionType::COMPARE_IN, *std::move(items));
}

void PlaceNulls(duckdb::vector<duckdb::OrderByNode>& orders) {
  for (duckdb::OrderByNode& order : orders) {
    if (order.null_order == duckdb::OrderByNullType::ORDER_DEFAULT && order.type == duckdb::OrderType::DESCENDING)
      order.null_order = duckdb::OrderByNullType::NULLS_FIRST;
  }
}

}  // namespace meltrun::sql::postgres
