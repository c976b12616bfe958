#include "sql/postgres/expressions.h"

#include <absl/strings/ascii.h>

#include <duckdb/parser/expression/type_expression.hpp>
#include <duckdb/parser/parser.hpp>

#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {
namespace {

class ArgumentFiller final : public QueryWalker {
 public:
  explicit ArgumentFiller(const Expressions& arguments) : arguments_(arguments) {}

 private:
  void LeaveExpression(ExpressionPtr& expression) override {
    expression->SetQueryLocation({});
    const auto* parameter = dynamic_cast<duckdb::ParameterExpression*>(expression.get());
    if (parameter == nullptr) return;
    const std::string name = expression->GetAlias();
    expression = arguments_.at(std::stoul(parameter->identifier) - 1)->Copy();
    if (!name.empty()) expression->SetAlias(name);
  }

  const Expressions& arguments_;
};

}  // namespace

ExpressionPtr Expand(const std::string& body, const Expressions& arguments) {
  ExpressionPtr expression = std::move(duckdb::Parser::ParseExpressionList(body).at(0));
  ArgumentFiller(arguments).WalkExpression(expression);
  return expression;
}

ExpressionPtr Expand(const std::string& body, ExpressionPtr argument) {
  Expressions arguments;
  arguments.push_back(std::move(argument));
  return Expand(body, arguments);
}

ExpressionPtr Constant(duckdb::Value value) { return duckdb::make_uniq<duckdb::ConstantExpression>(std::move(value)); }

std::optional<std::string> LiteralText(const duckdb::ParsedExpression& expression) {
  const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(&expression);
  if (constant == nullptr || constant->value.IsNull() || constant->value.type() != duckdb::LogicalType::VARCHAR)
    return std::nullopt;
  return duckdb::StringValue::Get(constant->value);
}

WrittenType WrittenType::Of(const duckdb::CastExpression& cast) {
  if (cast.cast_type.id() != duckdb::LogicalTypeId::UNBOUND)
    return {FindType(ColumnOf("", cast.cast_type).type) ? FindType(ColumnOf("", cast.cast_type).type)->name : ""};
  const auto* type =
      dynamic_cast<const duckdb::TypeExpression*>(duckdb::UnboundType::GetTypeExpression(cast.cast_type).get());
  WrittenType written;
  if (type != nullptr && absl::EqualsIgnoreCase(type->GetTypeName(), "list") && type->GetChildren().size() == 1) {
    written.is_array = true;
    type = dynamic_cast<const duckdb::TypeExpression*>(type->GetChildren()[0].get());
  }
  if (type == nullptr) return {};
  written.name = absl::AsciiStrToLower(type->GetTypeName());
  // DuckDB's parser has put its own names in place of some.
  static const std::map<std::string, std::string> kOwnNames = {
      {"decimal", "numeric"}, {"double", "float8"}, {"float", "float4"}, {"blob", "bytea"}, {"uinteger", "oid"}};
  if (kOwnNames.contains(written.name)) written.name = kOwnNames.at(written.name);
  if (const BuiltinType* builtin = FindType(FindTypeNamed(written.name).value_or(0))) written.name = builtin->name;
  for (const ExpressionPtr& child : type->GetChildren()) {
    const auto* constant = dynamic_cast<const duckdb::ConstantExpression*>(child.get());
    if (constant != nullptr && constant->value.type().IsIntegral())
      written.modifiers.push_back(constant->value.GetValue<int64_t>());
  }
  return written;
}

}  // namespace meltrun::sql::postgres
