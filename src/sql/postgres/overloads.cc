#include "sql/postgres/overloads.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <array>
#include <duckdb/function/function_binder.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression/bound_parameter_expression.hpp>
#include <duckdb/planner/expression_binder.hpp>
#include <set>

#include "sql/postgres/errors.h"
#include "sql/postgres/functions.h"
#include "sql/postgres/parameters.h"
#include "sql/postgres/value_input.h"

namespace meltrun::sql::postgres {
namespace {

using BoundPtr = duckdb::unique_ptr<duckdb::Expression>;
using BoundArguments = duckdb::vector<BoundPtr>;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;

struct Overload {
  std::string_view name;
  std::string_view parameters;  // Delimited by spaces. Each lists the kinds that IsOfKind knows, delimited by |.
  const char* body;             // As that of a Macro. Null stands for DuckDB's function of this name.
};

// The first overload that fits is taken. If none does, DuckDB's function of that name is.
constexpr auto kOverloads = std::to_array<Overload>({
    // An operator that is listed gives a literal the type of the other operand.
    {"+", "any any", nullptr},
    {"*", "any any", nullptr},
    {"&&", "any any", nullptr},
    {"-", "date date", "CAST($1 - $2 AS INTEGER)"},
    {"-", "time time", "to_microseconds(epoch_us($1) - epoch_us($2))"},
    {"/", "int2|int4 int2|int4", "meltrun_divide(CAST($1 AS INTEGER), CAST($2 AS INTEGER))"},
    {"/", "integer integer", "meltrun_divide(CAST($1 AS BIGINT), CAST($2 AS BIGINT))"},
    {"/", "integer|numeric|quotient integer|numeric|quotient", "meltrun_quotient($1, $2)"},
    {"/", "number number", "meltrun_divide(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE))"},
    {"%", "int2|int4 int2|int4", "meltrun_remainder(CAST($1 AS INTEGER), CAST($2 AS INTEGER))"},
    {"%", "integer integer", "meltrun_remainder(CAST($1 AS BIGINT), CAST($2 AS BIGINT))"},
    // The division is there to fail for a zero.
    {"%", "number number", "if(meltrun_divide(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE)) IS NULL, NULL, $1 % $2)"},
    {"||", "text|bytea text|bytea", nullptr},
    {"||", "array array|null", "list_concat($1, $2)"},
    {"||", "array any", "list_concat($1, [$2])"},
    {"||", "any array", "list_concat([$1], $2)"},
    {"||", "json json", "meltrun_refuse('the operator || for JSON')"},
    {"||", "any any", "meltrun_text($1) || meltrun_text($2)"},
    {"@>", "json|text json|text", "meltrun_json_contains($1, $2)"},
    {"<@", "json|text json|text", "meltrun_json_contains($2, $1)"},
    {"round", "integer", "CAST($1 AS DOUBLE)"},
    {"trunc", "integer", "CAST($1 AS DOUBLE)"},
    {"trunc", "float8 integer", "meltrun_trunc_double($1, $2)"},
    {"sign", "any", "CAST(sign($1) AS DOUBLE)"},
    {"length", "bytea", "CAST(octet_length($1) AS INTEGER)"},
    {"length", "any", "CAST(length($1) AS INTEGER)"},
    {"octet_length", "text", "CAST(strlen($1) AS INTEGER)"},
    {"substring", "any natural", nullptr},
    {"substring", "any natural natural", nullptr},
    {"substring", "any integer", "meltrun_slice($1, $2, 2147483647)"},
    {"substring", "any text", "meltrun_matches($1, $2, '')[1][1]"},
    {"substring", "any any any", "meltrun_slice($1, $2, $3)"},
    {"split_part", "any '' any", "CASE WHEN abs($3) = 1 THEN $1 ELSE '' END"},
    {"split_part", "any any any", "split_part($1, $2, $3)"},
    {"encode", "any 'hex'", "lower(hex($1))"},
    {"encode", "any 'base64'", R"(regexp_replace(base64(CAST($1 AS BLOB)), '(.{76})', '\1' || chr(10), 'g'))"},
    {"decode", "any 'hex'", "unhex($1)"},
    {"decode", "any 'base64'", "from_base64(replace($1, chr(10), ''))"},
    {"extract", "'second'|'seconds'|'sec'|'secs'|'s' any", "microsecond($2) * 0.000001"},
    {"extract", "'millisecond'|'milliseconds'|'msec'|'msecs'|'ms' any", "microsecond($2) * 0.001"},
    {"extract", "'epoch'|'julian' any", "date_part($1, $2)"},
    {"extract", "any any", "CAST(date_part($1, $2) AS DECIMAL(18, 0))"},
    {"date_part", "text any", "CAST(meltrun_extract($1, $2) AS DOUBLE)"},
    {"date_trunc", "'century'|'millennium' any", "meltrun_refuse('date_trunc() to a ' || $1)"},
    {"date_trunc", "any date", "CAST(date_trunc($1, $2) AS TIMESTAMPTZ)"},
    // A zone such as UTC+3 or +03:00 is west of Greenwich in PostgreSQL, and east of it in DuckDB.
    {"timezone", "text any",
     R"(timezone(regexp_replace($1, '^(?:utc|gmt)?([+-])0?(\d+)(?::00)?$', 'Etc/GMT\1\2', 'i'), meltrun_instant($2)))"},
    {"to_char", "number any", "meltrun_format_number(CAST($1 AS VARCHAR), $2)"},
    {"to_char", "time any", "meltrun_format_time(to_microseconds(epoch_us($1)), $2)"},
    {"to_char", "any any", "meltrun_format_time(meltrun_instant($1), $2)"},

    // The rest are not PostgreSQL's functions, but parts of other rewrites.
    // A cast to text, and the text of a value in concat() and format().
    {"text", "text|integer|bool|null|variant|timestamp_ns", "CAST($1 AS VARCHAR)"},
    {"text", "any", "meltrun_as_text($1)"},
    {"output", "bool", "meltrun_as_text($1)"},
    {"output", "any", "meltrun_text($1)"},
    // A cast to numeric without a precision, which DuckDB would round to three places.
    {"numeric", "numeric|quotient", "$1"},
    {"numeric", "integer", "CAST($1 AS HUGEINT)"},
    {"numeric", "any", "meltrun_quotient(CAST($1 AS DOUBLE), 1)"},
    // What is cast to a numeric, and the scale of that.
    {"scaled", "float8 any", "meltrun_round_double($1, $2)"},
    {"scaled", "any any", "$1"},
    // What is cast to an integer. Halves of a numeric round away from zero, and text may have no fraction.
    {"whole", "quotient", "round($1)"},
    {"whole", "text", "meltrun_without_fraction($1)"},
    {"whole", "any", "$1"},
    // A sum, and any value of the type that is summed. DuckDB's sum of integers is a HUGEINT, which is a numeric.
    {"typed_sum", "any int2|int4", "CAST($1 AS BIGINT)"},
    {"typed_sum", "any any", "$1"},
    {"typed_avg", "float8 integer|numeric", "meltrun_quotient($1, 1)"},
    {"typed_avg", "any any", "$1"},
    // A literal, and what it is compared with.
    {"typed_literal", "any any", "$1"},
    // The values of percentile_cont(), which DuckDB would round to their scale.
    {"continuous", "numeric", "CAST($1 AS DOUBLE)"},
    {"continuous", "any", "$1"},
    // PostgreSQL makes a timestamp with a time zone of a date, and DuckDB one without.
    {"instant", "date", "CAST($1 AS TIMESTAMPTZ)"},
    {"instant", "any", "$1"},
    // DuckDB counts negative subscripts from the end.
    {"subscript", "integer", "greatest($1, 0)"},
    {"subscript", "any", "$1"},
    // A key or an index as a path of DuckDB's, which would take a key like '$.a' for a path.
    {"json_step", "integer", "$1"},
    {"json_step", "any", "'/' || replace(replace($1, '~', '~0'), '/', '~1')"},
});

const duckdb::Value* ConstantIn(const duckdb::Expression& argument) {
  const auto* constant = dynamic_cast<const duckdb::BoundConstantExpression*>(&argument);
  return constant != nullptr && !constant->value.IsNull() ? &constant->value : nullptr;
}

// Whether this is a double that would be a numeric in PostgreSQL: a quotient, or what is computed from quotients and
// exact numbers.
bool IsQuotient(const duckdb::Expression& argument) {
  const auto* call = dynamic_cast<const duckdb::BoundFunctionExpression*>(&argument);
  if (call == nullptr || argument.return_type != LogicalType::DOUBLE) return false;
  const std::string& name = call->function.name;
  if (name != "+" && name != "-" && name != "*") return name == "meltrun_quotient";
  return std::ranges::all_of(call->children, [](const BoundPtr& operand) {
    const auto* cast = dynamic_cast<const duckdb::BoundCastExpression*>(operand.get());
    return cast != nullptr ? !cast->child->return_type.IsFloating() : IsQuotient(*operand);
  });
}

// A kind is the name of a type in PostgreSQL, a string in quotes, or one of the words below.
bool IsOfKind(const duckdb::Expression& argument, std::string_view kind) {
  const LogicalType& type = argument.return_type;
  const duckdb::Value* constant = ConstantIn(argument);
  if (kind == "any") return true;
  if (kind == "null") return type.id() == LogicalTypeId::SQLNULL;
  if (kind == "text") return type == LogicalType::VARCHAR || type.id() == LogicalTypeId::UNKNOWN;
  if (kind == "array") return type.id() == LogicalTypeId::LIST;
  if (kind == "number") return type.IsNumeric();
  if (kind == "integer") return type.IsIntegral() && !IsOfKind(argument, "numeric");
  if (kind == "natural") return constant != nullptr && type.IsIntegral() && *constant >= int64_t{0};
  if (kind == "variant") return type.id() == LogicalTypeId::VARIANT;
  if (kind == "timestamp_ns") return type.id() == LogicalTypeId::TIMESTAMP_NS;
  if (kind == "quotient") return IsQuotient(argument);
  if (kind.starts_with('\'')) return constant != nullptr && absl::EqualsIgnoreCase(constant->ToSQLString(), kind);
  return FindTypeNamed(kind) == ColumnOf("", type).type;
}

bool Fits(const Overload& overload, const BoundArguments& arguments) {
  const std::vector<std::string_view> parameters = absl::StrSplit(overload.parameters, ' ');
  return std::ranges::equal(parameters, arguments, [](std::string_view parameter, const BoundPtr& argument) {
    const std::vector<std::string_view> kinds = absl::StrSplit(parameter, '|');
    return std::ranges::any_of(kinds, [&](std::string_view kind) { return IsOfKind(*argument, kind); });
  });
}

// If `operand` is a string literal or a parameter, gives it the type that it has in PostgreSQL next to `other`.
void InferType(duckdb::ClientContext& context, std::string_view name, BoundPtr& operand,
               const duckdb::Expression& other) {
  const duckdb::Value* literal = ConstantIn(*operand);
  const bool is_parameter = operand->return_type.id() == LogicalTypeId::UNKNOWN;
  if (!is_parameter && (literal == nullptr || literal->type() != LogicalType::VARCHAR)) return;
  const std::string text = is_parameter ? "" : literal->ToString();
  const auto replace = [&](duckdb::Value value) {
    operand = duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
  };
  LogicalType type = other.return_type;
  if (IsOfKind(other, "array") && text.starts_with('{')) {
    duckdb::vector<duckdb::Value> items;
    for (const std::optional<std::string>& item : ParseArray(text))
      items.push_back(item ? duckdb::Value(*item) : duckdb::Value());
    replace(duckdb::Value::LIST(LogicalType::VARCHAR, std::move(items)));
  } else if (name == "||") {
    if (!type.IsJSONType() || !(text.starts_with('{') || text.starts_with('['))) return;
  } else if (IsOfKind(other, "numeric")) {
    if (const auto* parameter = dynamic_cast<const duckdb::BoundParameterExpression*>(operand.get()))
      ParameterInference::NoteIn(context, std::stoul(parameter->identifier) - 1, other.return_type);
    replace(ParseNumeric(is_parameter ? "0" : text));
    return;
  } else if (IsOfKind(other, "integer")) {
    RejectFraction(text);
  } else if (name == "+" && type.IsTemporal()) {
    type = LogicalType::INTERVAL;
  } else if (!type.IsNumeric() && (name != "-" || !type.IsTemporal())) {
    return;
  }
  operand = duckdb::BoundCastExpression::AddCastToType(context, std::move(operand), type);
}

// Binds the body of an overload, whose arguments are bound already.
class BodyBinder final : public duckdb::ExpressionBinder {
 public:
  BodyBinder(duckdb::Binder& parent, BoundArguments& arguments)
      : ExpressionBinder(parent, parent.context), arguments_(arguments) {}

 private:
  duckdb::BindResult BindExpression(ExpressionPtr& expression, duckdb::idx_t depth, bool is_root) override {
    const auto* parameter = dynamic_cast<duckdb::ParameterExpression*>(expression.get());
    if (parameter == nullptr) return ExpressionBinder::BindExpression(expression, depth, is_root);
    BoundPtr& argument = arguments_.at(std::stoul(parameter->identifier) - 1);
    if (!argument) throw duckdb::NotImplementedException("a subquery is not supported as this function's argument");
    // DuckDB cannot copy a bound subquery.
    return duckdb::BindResult(argument->HasSubquery() ? std::move(argument) : argument->Copy());
  }

  BoundArguments& arguments_;
};

BoundPtr BindOverload(duckdb::ClientContext& context, std::string_view name, BoundArguments& arguments) {
  if (arguments.size() == 2 && (!absl::ascii_isalpha(name[0]) || name == "typed_literal")) {
    InferType(context, name, arguments[0], *arguments[1]);
    InferType(context, name, arguments[1], *arguments[0]);
  }
  const auto* overload =
      std::ranges::find_if(kOverloads, [&](const Overload& one) { return one.name == name && Fits(one, arguments); });
  const bool has_body = overload != kOverloads.end() && overload->body != nullptr;
  if (has_body && overload->body == std::string_view("$1")) return std::move(arguments[0]);
  const duckdb::shared_ptr<duckdb::Binder> binder = duckdb::Binder::CreateBinder(context);
  if (has_body) {
    ExpressionPtr body = ParseBody(overload->body);
    return BodyBinder(*binder, arguments).Bind(body);
  }
  duckdb::ErrorData error;
  BoundPtr bound = duckdb::FunctionBinder(*binder).BindScalarFunction(
      DEFAULT_SCHEMA, std::string(name), std::move(arguments), error, !absl::ascii_isalpha(name[0]), binder.get());
  if (!bound) error.Throw();
  return bound;
}

// DuckDB takes a plain function pointer, so each name needs a function of its own.
template <size_t kIndex>
BoundPtr BindOverloadsLike(duckdb::FunctionBindExpressionInput& call) {
  return WithSqlState([&] { return BindOverload(call.context, kOverloads[kIndex].name, call.children); });
}

}  // namespace

bool HasOverloads(std::string_view name) { return std::ranges::contains(kOverloads, name, &Overload::name); }

void RegisterOverloads(duckdb::DatabaseInstance& database) {
  duckdb::ExtensionLoader loader(database, "meltrun");
  std::set<std::string_view> names;
  const auto add = [&](std::string_view name, duckdb::function_bind_expression_t bind) {
    if (!names.insert(name).second) return;
    // The call is replaced as it is bound, so the function needs no body.
    duckdb::ScalarFunction function(fmt::format("meltrun_{}", name), {}, LogicalType::ANY, nullptr);
    function.varargs = LogicalType::ANY;
    function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
    function.SetBindExpressionCallback(bind);
    loader.RegisterFunction(function);
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (add(kOverloads[kIndex].name, BindOverloadsLike<kIndex>), ...);
  }(std::make_index_sequence<kOverloads.size()>());
}

}  // namespace meltrun::sql::postgres
