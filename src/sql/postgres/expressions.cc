#include "sql/postgres/expressions.h"

#include <absl/strings/ascii.h>

#include <duckdb/parser/expression/type_expression.hpp>
#include <duckdb/parser/parser.hpp>

#include "pgwire/sql_error.h"
#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {
namespace {

// A macro may use an argument twice, so that nested calls double in size with each level.
constexpr int64_t kExpandedPartsMax = 100'000;

class PartCounter final : public QueryWalker {
 public:
  int64_t count = 0;

 private:
  // Constants are left out, as a client's array may have any number.
  void LeaveExpression(ExpressionPtr& expression) override {
    if (expression->GetExpressionClass() != duckdb::ExpressionClass::CONSTANT) ++count;
  }
};

class LocationEraser final : public QueryWalker {
  void LeaveExpression(ExpressionPtr& expression) override { expression->SetQueryLocation({}); }
};

class ArgumentFiller final : public QueryWalker {
 public:
  explicit ArgumentFiller(const Expressions& arguments) : arguments_(arguments) {}

 private:
  void LeaveExpression(ExpressionPtr& expression) override {
    if (auto* call = dynamic_cast<duckdb::FunctionExpression*>(expression.get()); call != nullptr && TakesAll(*call)) {
      call->children.clear();
      for (const ExpressionPtr& argument : arguments_) call->children.push_back(argument->Copy());
    }
    const auto* parameter = dynamic_cast<duckdb::ParameterExpression*>(expression.get());
    if (parameter == nullptr) return;
    const std::string name = expression->GetAlias();
    expression = arguments_.at(std::stoul(parameter->identifier) - 1)->Copy();
    if (!name.empty()) expression->SetAlias(name);
    counter_.WalkExpression(expression);
    if (counter_.count > kExpandedPartsMax) throw pgwire::SqlError("54001", "an expression is nested too deeply");
  }

  static bool TakesAll(const duckdb::FunctionExpression& call) {
    const auto* name = call.children.empty() ? nullptr : dynamic_cast<duckdb::ColumnRefExpression*>(&*call.children[0]);
    return name != nullptr && name->GetColumnName() == "all_";
  }

  const Expressions& arguments_;
  PartCounter counter_;
};

const duckdb::TypeExpression* AsTypeExpression(const ExpressionPtr& expression) {
  return dynamic_cast<const duckdb::TypeExpression*>(expression.get());
}

// DuckDB's parser has put its own names in place of some.
std::string PostgresTypeName(const std::string& parsed) {
  static const std::map<std::string, std::string> kOwnNames = {
      {"decimal", "numeric"}, {"double", "float8"}, {"float", "float4"}, {"blob", "bytea"}, {"uinteger", "oid"}};
  const std::string name = absl::AsciiStrToLower(parsed);
  if (kOwnNames.contains(name)) return kOwnNames.at(name);
  const BuiltinType* builtin = FindType(FindTypeNamed(name).value_or(0));
  return builtin != nullptr ? builtin->name : name;
}

}  // namespace

ExpressionPtr ParseBody(const std::string& body) {
  constexpr size_t kKeptMax = 1'000;
  thread_local std::map<std::string, ExpressionPtr> parsed;
  if (parsed.size() > kKeptMax) parsed.clear();
  ExpressionPtr& expression = parsed[body];
  if (!expression) {
    expression = std::move(duckdb::Parser::ParseExpressionList(body).at(0));
    LocationEraser().WalkExpression(expression);
  }
  return expression->Copy();
}

ExpressionPtr Expand(const std::string& body, const Expressions& arguments) {
  ExpressionPtr expression = ParseBody(body);
  ArgumentFiller(arguments).WalkExpression(expression);
  return expression;
}

ExpressionPtr Expand(const std::string& body, ExpressionPtr argument) {
  Expressions arguments;
  arguments.push_back(std::move(argument));
  return Expand(body, arguments);
}

ExpressionPtr Expand(const std::string& body, ExpressionPtr first, ExpressionPtr second) {
  Expressions arguments;
  arguments.push_back(std::move(first));
  arguments.push_back(std::move(second));
  return Expand(body, arguments);
}

void WrapIn(const std::string& function, ExpressionPtr& expression) {
  Expressions arguments;
  arguments.push_back(std::move(expression));
  expression = duckdb::make_uniq<duckdb::FunctionExpression>(function, std::move(arguments));
}

ExpressionPtr Constant(duckdb::Value value) { return duckdb::make_uniq<duckdb::ConstantExpression>(std::move(value)); }

std::optional<std::string> LiteralText(const duckdb::ParsedExpression& expression) {
  const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(&expression);
  if (constant == nullptr || constant->value.IsNull() || constant->value.type() != duckdb::LogicalType::VARCHAR)
    return std::nullopt;
  return duckdb::StringValue::Get(constant->value);
}

std::optional<int64_t> LiteralInteger(const duckdb::ParsedExpression& expression) {
  const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(&expression);
  if (constant == nullptr || constant->value.type() != duckdb::LogicalType::INTEGER ||
      !expression.GetQueryLocation().IsValid())
    return std::nullopt;
  return constant->value.GetValue<int64_t>();
}

WrittenType WrittenType::Of(const duckdb::CastExpression& cast) {
  WrittenType written;
  if (cast.cast_type.id() != duckdb::LogicalTypeId::UNBOUND) {
    if (const BuiltinType* builtin = FindType(ColumnOf("", cast.cast_type).type)) written.name = builtin->name;
    return written;
  }
  const duckdb::TypeExpression* type = AsTypeExpression(duckdb::UnboundType::GetTypeExpression(cast.cast_type));
  written.is_array =
      type != nullptr && absl::EqualsIgnoreCase(type->GetTypeName(), "list") && type->GetChildren().size() == 1;
  if (written.is_array) type = AsTypeExpression(type->GetChildren()[0]);
  if (type == nullptr) return {};
  written.name = PostgresTypeName(type->GetTypeName());
  for (const ExpressionPtr& child : type->GetChildren()) {
    const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(child.get());
    if (constant != nullptr && constant->value.type().IsIntegral())
      written.modifiers.push_back(constant->value.GetValue<int64_t>());
  }
  // The parser calls every type of text VARCHAR.
  if (written.name == "varchar" && written.modifiers.empty()) written.name = "text";
  return written;
}

}  // namespace meltrun::sql::postgres
