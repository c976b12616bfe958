#include "sql/postgres/calls.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <array>
#include <duckdb/parser/query_node/select_node.hpp>

#include "pgwire/sql_error.h"
#include "sql/postgres/casts.h"
#include "sql/postgres/macros.h"
#include "sql/postgres/overloads.h"
#include "sql/postgres/syntax.h"

namespace meltrun::sql::postgres {
namespace {

// Replaces an aggregate function, also over a window.
struct AggregateMacro {
  std::string_view name;
  const char* builtin;   // DuckDB's aggregate function.
  const char* argument;  // A macro for its only argument, or null if it takes the same arguments.
  // A macro for the result, where $1 is the aggregate. $2 is the minimum, which shows the argument's type. DuckDB drops
  // that aggregate as unused, except over a window.
  const char* result;
};

constexpr auto kAggregateMacros = std::to_array<AggregateMacro>({
    {"sum", "sum", nullptr, "meltrun_typed_sum($1, $2)"},
    {"avg", "avg", nullptr, "meltrun_typed_avg($1, $2)"},
    {"every", "bool_and", nullptr, "$1"},
    {"corr", "corr", nullptr, "nullif($1, 'NaN')"},
    {"regr_slope", "regr_slope", nullptr, "nullif($1, 'NaN')"},
    {"json_agg", "list", nullptr, "to_json($1)"},
    {"json_object_agg", "string_agg", "to_json(meltrun_text($1)) || ':' || coalesce(to_json($2), 'null')",
     "CAST('{' || $1 || '}' AS JSON)"},
});

// DuckDB's own LIKE has no escape character, and is faster.
bool IsLikeWithoutEscapes(const duckdb::FunctionExpression& call) {
  return call.function_name.contains("~~") && call.children.size() == 2 &&
         !LiteralText(*call.children[1]).value_or("\\").contains('\\');
}

void UseJsonForJsonb(std::string& function) {
  if (function.starts_with("jsonb_")) function.erase(4, 1);
}

// `Call` is the class of `expression`: that of a function or of a window function. Returns whether it had a macro.
template <class Call>
bool RewriteAggregate(ExpressionPtr& expression) {
  auto& call = expression->Cast<Call>();
  const auto* macro = std::ranges::find(kAggregateMacros, call.function_name, &AggregateMacro::name);
  if (macro == kAggregateMacros.end()) return false;
  call.function_name = macro->builtin;
  if (macro->argument != nullptr) {
    ExpressionPtr argument = Expand(macro->argument, call.children);
    call.children.clear();
    call.children.push_back(std::move(argument));
  }
  ExpressionPtr minimum = call.Copy();
  minimum->Cast<Call>().function_name = "min";
  expression = Expand(macro->result, std::move(expression), std::move(minimum));
  return true;
}

// Rewrites #>, #>> and json_extract_path(), whose keys become one JSON pointer. Returns null for any other call.
ExpressionPtr WithJsonPointer(duckdb::FunctionExpression& call) {
  const std::string& name = call.function_name;
  const bool is_operator = name == RespelledOperator("#>") || name == RespelledOperator("#>>");
  if ((!is_operator && !name.starts_with("json_extract_path")) || call.children.size() < 2) return nullptr;
  ExpressionPtr json = std::move(call.children[0]);
  call.children.erase(call.children.begin());
  ExpressionPtr keys = is_operator ? AsList(std::move(call.children[0])) : Expand("list_value(all_)", call.children);
  const bool gives_text = name.ends_with(">>") || name.ends_with("_text");
  return Expand(fmt::format("{}($1, array_to_string(list_transform($2, lambda key_: meltrun_json_step(key_)), ''))",
                            gives_text ? "json_extract_string" : "json_extract"),
                std::move(json), std::move(keys));
}

// make_interval() takes any of its arguments, by position or by name.
ExpressionPtr SumOfIntervals(const Expressions& arguments) {
  constexpr auto kUnits =
      std::to_array<std::string_view>({"years", "months", "weeks", "days", "hours", "mins", "secs"});
  ExpressionPtr sum = ParseBody("INTERVAL '0 days'");
  for (size_t i = 0; i < arguments.size(); ++i) {
    ExpressionPtr count = arguments[i]->Copy();
    const std::string unit = count->HasAlias() || i >= kUnits.size() ? count->GetAlias() : std::string(kUnits[i]);
    if (!std::ranges::contains(kUnits, unit)) throw pgwire::SqlError("42883", "make_interval() has no such argument");
    count->ClearAlias();
    sum = Expand(fmt::format("$1 + INTERVAL '1 {}' * $2", unit), std::move(sum), std::move(count));
  }
  return sum;
}

// round(x, 2) gives a numeric with two places, whatever x is. Returns null for any other call.
ExpressionPtr RoundedToScale(const duckdb::FunctionExpression& call) {
  if (call.function_name != "round" || call.children.size() != 2) return nullptr;
  const int64_t scale = LiteralInteger(*call.children[1]).value_or(-1);
  if (scale < 0 || scale > 18) return nullptr;
  return Expand(fmt::format("CAST(meltrun_scaled($1, {0}) AS DECIMAL(38, {0}))", scale), call.children);
}

// PostgreSQL sorts the values of an aggregate with DISTINCT, which shows in an array or a string of them.
void SortDistinctValues(duckdb::FunctionExpression& call) {
  const bool shows_order = call.function_name.ends_with("_agg");
  if (!call.distinct || !shows_order || !call.order_bys || !call.order_bys->orders.empty() || call.children.empty())
    return;
  call.order_bys->orders.emplace_back(duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST,
                                      call.children[0]->Copy());
}

// Gives the arguments of some functions the types that they have in PostgreSQL.
void ConvertArguments(duckdb::FunctionExpression& call) {
  const std::string& name = call.function_name;
  Expressions& arguments = call.children;
  if (name == "unnest" && arguments.size() == 1) arguments[0] = AsList(std::move(arguments[0]));
  if (name == "quantile_cont" && call.order_bys && !call.order_bys->orders.empty())
    WrapIn("meltrun_continuous", call.order_bys->orders[0].expression);
  if (name == "concat" || name == "concat_ws" || name == "format") {
    for (ExpressionPtr& argument : arguments) WrapIn("meltrun_output", argument);
  }
  if (name == "generate_series" && arguments.size() == 3) {
    WrapIn("meltrun_instant", arguments[0]);
    if (LiteralText(*arguments[1])) arguments[1] = Expand("cast_to_type($2, $1)", arguments);
    WrapIn("meltrun_instant", arguments[1]);
    if (std::ranges::any_of(LiteralText(*arguments[2]).value_or(""), absl::ascii_isalpha))
      arguments[2] = Expand("CAST($3 AS INTERVAL)", arguments);
  }
}

// DuckDB's parser makes `x = ANY(SELECT unnest(array))` of `x = ANY(array)`. Returns null for any other subquery.
const duckdb::ParsedExpression* ArrayOfAny(const duckdb::SubqueryExpression& any) {
  const auto* select = dynamic_cast<duckdb::SelectNode*>(any.subquery->node.get());
  if (any.subquery_type != duckdb::SubqueryType::ANY || select == nullptr) return nullptr;
  if (select->from_table->type != duckdb::TableReferenceType::EMPTY_FROM || select->where_clause ||
      !select->modifiers.empty() || select->select_list.size() != 1)
    return nullptr;
  const auto* call = dynamic_cast<duckdb::FunctionExpression*>(select->select_list[0].get());
  const bool is_unnest = call != nullptr && call->function_name == "unnest" && call->children.size() == 1;
  return is_unnest ? call->children[0].get() : nullptr;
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
  std::string& name = call.function_name;
  if (call.order_bys) PlaceNulls(call.order_bys->orders);
  if (call.schema == "information_schema") call.schema.clear();
  if (IsExtract(call)) name = "extract";
  UseJsonForJsonb(name);
  ConvertArguments(call);
  SortDistinctValues(call);
  if (RewriteAggregate<duckdb::FunctionExpression>(expression) || IsLikeWithoutEscapes(call)) return;
  if (name == "make_interval") {
    expression = SumOfIntervals(call.children);
  } else if (ExpressionPtr rounded = RoundedToScale(call)) {
    expression = std::move(rounded);
  } else if (ExpressionPtr extraction = WithJsonPointer(call)) {
    expression = std::move(extraction);
  } else if (const Macro* macro = FindMacro(call)) {
    expression = Expand(macro->body, call.children);
  } else if (HasOverloads(name)) {
    name = "meltrun_" + name;
    call.is_operator = false;
  }
}

bool IsExtract(const duckdb::FunctionExpression& call) {
  return call.function_name == "date_part" && call.schema == DEFAULT_SCHEMA;
}

void RewriteWindow(ExpressionPtr& expression) {
  auto& window = expression->Cast<duckdb::WindowExpression>();
  PlaceNulls(window.orders);
  PlaceNulls(window.arg_orders);
  UseJsonForJsonb(window.function_name);
  RewriteAggregate<duckdb::WindowExpression>(expression);
}

void RewriteTableFunction(duckdb::TableFunctionRef& table) {
  auto* call = dynamic_cast<duckdb::FunctionExpression*>(table.function.get());
  if (call == nullptr) return;
  const std::string name = call->function_name;
  UseJsonForJsonb(call->function_name);
  ConvertArguments(*call);
  if (name != "generate_series" && name != "unnest") {
    const Macro* macro = FindMacro(*call);
    if (macro == nullptr || !std::string_view(macro->body).starts_with("unnest(") || name.contains("pg_")) return;
    table.function = Expand(macro->body, call->children);
  }
  // In PostgreSQL, the alias of a function that returns plain values also names their column.
  const std::string own_name = name.contains("_array_elements") ? "value" : name;
  if (table.column_name_alias.empty()) table.column_name_alias = {table.alias.empty() ? own_name : table.alias};
}

void RewriteAny(ExpressionPtr& expression) {
  auto& any = expression->Cast<duckdb::SubqueryExpression>();
  const duckdb::ParsedExpression* array = ArrayOfAny(any);
  if (array == nullptr) return;
  std::optional<Expressions> items = ItemsOf(*array);
  const bool is_equality = any.comparison_type == duckdb::ExpressionType::COMPARE_EQUAL;
  // DuckDB joins with a long array of constants.
  if (const auto* cast = dynamic_cast<const duckdb::CastExpression*>(array);
      !items && cast != nullptr && ItemsOf(*cast->child))
    return;
  if (!items && is_equality) {  // DuckDB cannot unnest a column of a query that is two levels further out.
    expression = Expand(
        "CASE WHEN len($2) = 0 THEN false ELSE list_contains($2, $1) OR "
        "CASE WHEN len($2) = list_count($2) THEN false END END",
        std::move(any.child), array->Copy());
  } else if (!items) {
    expression = Expand("CASE WHEN $1 IS NOT NULL THEN $2 END", array->Copy(), any.Copy());
  } else if (items->empty()) {
    expression = Constant(duckdb::Value::BOOLEAN(false));
  } else if (is_equality) {
    items->insert(items->begin(), std::move(any.child));
    expression = duckdb::make_uniq<duckdb::OperatorExpression>(duckdb::ExpressionType::COMPARE_IN, *std::move(items));
  }
}

void RewriteOperator(duckdb::OperatorExpression& operation) {
  using enum duckdb::ExpressionType;
  const duckdb::ExpressionType type = operation.GetExpressionType();
  for (ExpressionPtr& operand : operation.children | std::views::drop(1)) {
    if (type == COMPARE_IN || type == COMPARE_NOT_IN) TypeLiteralLike(*operation.children[0], operand);
    const bool is_plain = operand->GetExpressionType() == VALUE_CONSTANT && LiteralInteger(*operand).value_or(0) >= 0;
    if ((type == ARRAY_EXTRACT || type == ARRAY_SLICE) && !is_plain) WrapIn("meltrun_subscript", operand);
  }
}

void PlaceNulls(duckdb::vector<duckdb::OrderByNode>& orders) {
  for (duckdb::OrderByNode& order : orders) {
    if (order.null_order == duckdb::OrderByNullType::ORDER_DEFAULT && order.type == duckdb::OrderType::DESCENDING)
      order.null_order = duckdb::OrderByNullType::NULLS_FIRST;
  }
}

}  // namespace meltrun::sql::postgres
