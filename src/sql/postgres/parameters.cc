#include "sql/postgres/parameters.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "pgwire/lexer.h"
#include "sql/postgres/value_input.h"

namespace meltrun::sql::postgres {
namespace {

// Text, and a type that is unknown here, leave a literal without a type. DuckDB then casts it to whatever its place
// needs.
ExpressionPtr Typed(ExpressionPtr value, Oid type) {
  const BuiltinType* element = FindElementType(type);
  const BuiltinType* builtin = element != nullptr ? element : FindType(type);
  if (builtin == nullptr || (element == nullptr && builtin->category == 'S' && LiteralText(*value))) return value;
  const char* name = builtin->held_as == duckdb::LogicalTypeId::UINTEGER ? "uinteger" : builtin->name;
  return Expand(fmt::format("CAST($1 AS \"{}\"{})", name, element != nullptr ? "[]" : ""), std::move(value));
}

// pgjdbc adds its zone to a date, which PostgreSQL ignores and DuckDB rejects.
std::string WithoutZoneOfDate(std::string text) {
  static const RE2 kDateWithZone(R"(^(\d{4,}-\d\d-\d\d) [+-]\d\d(?::\d\d)*$)");
  RE2::Replace(&text, kDateWithZone, R"(\1)");
  return text;
}

constexpr const char* kInferenceKey = "meltrun_inference";

struct InferenceState final : duckdb::ClientContextState {
  ParameterInference* inference = nullptr;
};

// Replaces a parameter that is compared with a value by meltrun_type_as(its number, that value).
class SiblingMarker final : public QueryWalker {
  void LeaveExpression(ExpressionPtr& expression) override {
    if (auto* comparison = dynamic_cast<duckdb::ComparisonExpression*>(expression.get())) {
      Mark(comparison->left, *comparison->right);
      Mark(comparison->right, *comparison->left);
    } else if (auto* between = dynamic_cast<duckdb::BetweenExpression*>(expression.get())) {
      for (ExpressionPtr* bound : {&between->lower, &between->upper}) Mark(*bound, *between->input);
    }
  }

  static void Mark(ExpressionPtr& operand, const duckdb::ParsedExpression& sibling) {
    const auto* parameter = dynamic_cast<duckdb::ParameterExpression*>(operand.get());
    if (parameter != nullptr && !sibling.HasParameter())
      operand = Expand(fmt::format("meltrun_type_as({}, $1)", parameter->identifier), sibling.Copy());
  }
};

duckdb::unique_ptr<duckdb::Expression> BindTypeAs(duckdb::FunctionBindExpressionInput& call) {
  const duckdb::Value number = duckdb::ExpressionExecutor::EvaluateScalar(call.context, *call.children[0]);
  const duckdb::LogicalType& type = call.children[1]->return_type;
  ParameterInference::NoteIn(call.context, number.GetValue<uint64_t>() - 1, type);
  return duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(type));
}

}  // namespace

ExpressionPtr LiteralOf(const pgwire::Parameter& parameter) {
  if (parameter.is_null) return Typed(Constant(duckdb::Value()), parameter.type);
  if (parameter.is_binary) return Constant(ParseBinaryValue(parameter.type, parameter.value));
  const BuiltinType* type = FindType(parameter.type);
  const bool may_be_date = type == nullptr || type->held_as == duckdb::LogicalTypeId::DATE;
  return Typed(Constant(may_be_date ? WithoutZoneOfDate(parameter.value) : parameter.value), parameter.type);
}

ExpressionPtr PlaceholderFor(size_t index, Oid type, const duckdb::Value& text) {
  // A null would not be treated like the values that come later.
  if (type == kNumericOid) return Constant(duckdb::Value::DECIMAL(int64_t{0}, 18, 0));
  if (FindType(type) != nullptr && FindType(type)->category == 'S') return Constant(text);
  if (type != 0) return Typed(Constant(duckdb::Value()), type);
  auto parameter = duckdb::make_uniq<duckdb::ParameterExpression>();
  parameter->identifier = std::to_string(index + 1);
  return parameter;
}

void ParameterInference::RegisterFunction(duckdb::DatabaseInstance& database) {
  using duckdb::LogicalType;
  duckdb::ScalarFunction function("meltrun_type_as", {LogicalType::BIGINT, LogicalType::ANY}, LogicalType::ANY,
                                  nullptr);
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  function.SetBindExpressionCallback(BindTypeAs);
  duckdb::ExtensionLoader(database, "meltrun").RegisterFunction(function);
}

ParameterInference::ParameterInference(duckdb::ClientContext& context, std::vector<Oid>& types)
    : states_(*context.registered_state), types_(types) {
  states_.GetOrCreate<InferenceState>(kInferenceKey)->inference = this;
}

ParameterInference::~ParameterInference() { states_.Remove(kInferenceKey); }

// `x = ANY($1)` becomes `x = ($1)`, and the parameter an array of what is inferred for that.
std::string ParameterInference::PrepareText(std::string_view sql) {
  std::string text(sql);
  for (pgwire::Lexer lexer(sql); !lexer.Peek().is_end();) {
    const pgwire::Token word = lexer.Next();
    if ((!word.Is("any") && !word.Is("all")) || !lexer.Take("(") ||
        lexer.Peek().kind != pgwire::Token::Kind::kParameter)
      continue;
    const size_t index = std::stoul(std::string(lexer.Next().text.substr(1))) - 1;
    if (!lexer.Peek().Is(")") || types_.at(index) != 0) continue;
    text.replace(word.text.begin() - sql.begin(), word.text.size(), word.text.size(), ' ');
    arrays_.insert(index);
  }
  return text;
}

void ParameterInference::PrepareQuery(duckdb::QueryNode& query) { SiblingMarker().WalkQuery(query); }

void ParameterInference::NoteIn(duckdb::ClientContext& context, size_t index, const duckdb::LogicalType& type) {
  if (const auto state = context.registered_state->Get<InferenceState>(kInferenceKey))
    state->inference->Note(index, type);
}

void ParameterInference::Note(size_t index, const duckdb::LogicalType& type) {
  if (types_.at(index) == 0)
    types_[index] = ColumnOf("", arrays_.contains(index) ? duckdb::LogicalType::LIST(type) : type).type;
}

}  // namespace meltrun::sql::postgres
