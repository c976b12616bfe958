#include "sql/postgres/dialect.h"

#include <absl/strings/numbers.h>

#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "pgwire/sql_error.h"
#include "sql/lake_catalog.h"
#include "sql/postgres/calls.h"
#include "sql/postgres/casts.h"
#include "sql/postgres/column_names.h"
#include "sql/postgres/functions.h"
#include "sql/postgres/overloads.h"
#include "sql/postgres/syntax.h"
#include "sql/postgres/system_catalog.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::ExpressionClass;

class Rewriter final : public QueryWalker {
 public:
  explicit Rewriter(const Expressions& parameters) : parameters_(parameters) {}

 private:
  void EnterQuery(duckdb::QueryNode& node) override {
    for (const auto& modifier : node.modifiers) {
      if (auto* order = dynamic_cast<duckdb::OrderModifier*>(modifier.get())) PlaceNulls(order->orders);
    }
    auto* select = dynamic_cast<duckdb::SelectNode*>(&node);
    if (select == nullptr) return;
    for (const ExpressionPtr& column : select->select_list) {
      if (!column->HasAlias() && column->GetExpressionClass() != ExpressionClass::COLUMN_REF && !HasStar(*column))
        column->SetAlias(ColumnNameOf(*column));
    }
  }

  void LeaveExpression(ExpressionPtr& expression) override {
    const std::string alias = expression->GetAlias();
    expression->ClearAlias();
    switch (expression->GetExpressionClass()) {
      case ExpressionClass::PARAMETER: FillIn(expression); break;
      case ExpressionClass::CAST: RewriteCast(expression); break;
      case ExpressionClass::FUNCTION: RewriteCall(expression); break;
      case ExpressionClass::WINDOW: RewriteWindow(expression); break;
      case ExpressionClass::SUBQUERY: RewriteAny(expression); break;
      case ExpressionClass::OPERATOR: RewriteOperator(expression->Cast<duckdb::OperatorExpression>()); break;
      case ExpressionClass::COMPARISON: {
        auto& comparison = expression->Cast<duckdb::ComparisonExpression>();
        RewriteSystemComparison(comparison);
        TypeLiteralLike(*comparison.left, comparison.right);
        TypeLiteralLike(*comparison.right, comparison.left);
        break;
      }
      case ExpressionClass::BETWEEN: {
        auto& between = expression->Cast<duckdb::BetweenExpression>();
        TypeLiteralLike(*between.input, between.lower);
        TypeLiteralLike(*between.input, between.upper);
        break;
      }
      case ExpressionClass::COLUMN_REF: {
        auto& names = expression->Cast<duckdb::ColumnRefExpression>().column_names;
        if (names.size() == 3 && names[0] == "information_schema") names.erase(names.begin());
        break;
      }
      default: break;
    }
    expression->SetAlias(alias);
  }

  void FillIn(ExpressionPtr& expression) const {
    const std::string& name = expression->Cast<duckdb::ParameterExpression>().identifier;
    size_t number = 0;
    if (!absl::SimpleAtoi(name, &number) || number == 0 || number > parameters_.size())
      throw pgwire::SqlError(pgwire::state::kUndefinedParameter, "there is no parameter $" + name);
    expression = parameters_[number - 1]->Copy();
    if (expression->GetExpressionClass() == ExpressionClass::CAST) RewriteCast(expression);
  }

  void LeaveTable(TablePtr& table) override {
    if (auto* named = dynamic_cast<duckdb::BaseTableRef*>(table.get())) {
      named->catalog_name.clear();  // Clients put the name of their database there.
      if (!named->schema_name.empty() || !IsWithName(named->table_name))
        Define(table, named->table_name, SystemRelation(named->schema_name, named->table_name));
    } else if (auto* call = dynamic_cast<duckdb::TableFunctionRef*>(table.get())) {
      RewriteTableFunction(*call);
      if (const auto* function = dynamic_cast<duckdb::FunctionExpression*>(call->function.get()))
        Define(table, function->function_name, SystemRelation("", function->function_name + "()"));
    } else if (auto* list = dynamic_cast<duckdb::ExpressionListRef*>(table.get())) {
      for (size_t i = list->expected_names.size(); i < list->values.at(0).size(); ++i)
        list->expected_names.push_back("column" + std::to_string(i + 1));
    }
  }

  // Replaces `table` by the query `definition`, if there is one.
  static void Define(TablePtr& table, const std::string& name, const std::optional<std::string>& definition) {
    if (!definition) return;
    auto query = duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(ParseStatement(*definition));
    auto subquery =
        duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query), table->alias.empty() ? name : table->alias);
    subquery->column_name_alias = table->column_name_alias;
    table = std::move(subquery);
  }

  const Expressions& parameters_;
};

// The result's own columns show the names of the objects that they are cast to.
void ShowObjectNames(duckdb::QueryNode& node) {
  if (auto* select = dynamic_cast<duckdb::SelectNode*>(&node))
    std::ranges::for_each(select->select_list, ShowObjectName);
}

}  // namespace

duckdb::unique_ptr<duckdb::SQLStatement> ParseStatement(const std::string& sql, const Expressions& parameters) {
  duckdb::Parser parser;
  parser.ParseQuery(ToDuckDbSyntax(sql));
  if (parser.statements.size() != 1)
    throw pgwire::SqlError(pgwire::state::kFeatureNotSupported, "the text is not a single statement",
                           "A PIVOT needs the list of its values, as in PIVOT t ON c IN (1, 2).");
  duckdb::unique_ptr<duckdb::SQLStatement> statement = std::move(parser.statements[0]);
  statement->query = sql;
  statement->named_param_map.clear();
  if (duckdb::QueryNode* query = QueryIn(*statement)) {
    Rewriter(parameters).WalkQuery(*query);
    ShowObjectNames(*query);
  }
  return statement;
}

duckdb::QueryNode* QueryIn(duckdb::SQLStatement& statement) {
  if (auto* explain = dynamic_cast<duckdb::ExplainStatement*>(&statement)) return QueryIn(*explain->stmt);
  auto* select = dynamic_cast<duckdb::SelectStatement*>(&statement);
  return select != nullptr ? select->node.get() : nullptr;
}

void RegisterFunctions(duckdb::DatabaseInstance& database) {
  RegisterDialectFunctions(database);
  RegisterOverloads(database);
  RegisterSystemFunctions(database);
}

}  // namespace meltrun::sql::postgres
