#include "sql/postgres/dialect.h"

#include <absl/strings/numbers.h>

#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "pgwire/sql_error.h"
#include "sql/lake_catalog.h"
#include "sql/postgres/calls.h"
#include "sql/postgres/casts.h"
#include "sql/postgres/functions.h"
#include "sql/postgres/syntax.h"
#include "sql/postgres/system_catalog.h"

namespace meltrun::sql::postgres {
namespace {

using duckdb::ExpressionClass;

constexpr const char* kNoName = "?column?";

// The name that PostgreSQL gives a result's column that has no alias.
std::string ColumnNameOf(const duckdb::ParsedExpression& expression) {
  switch (expression.GetExpressionClass()) {
    case ExpressionClass::COLUMN_REF: return expression.Cast<duckdb::ColumnRefExpression>().GetColumnName();
    case ExpressionClass::WINDOW: return expression.Cast<duckdb::WindowExpression>().function_name;
    case ExpressionClass::CASE: {
      const std::string name = ColumnNameOf(*expression.Cast<duckdb::CaseExpression>().else_expr);
      return name == kNoName ? "case" : name;
    }
    case ExpressionClass::FUNCTION: {
      const auto& call = expression.Cast<duckdb::FunctionExpression>();
      if (call.function_name == "date_part" && call.schema == DEFAULT_SCHEMA) return "extract";
      if (call.function_name == "count_star") return "count";
      return call.is_operator ? kNoName : call.function_name == "list_value" ? "array" : call.function_name;
    }
    case ExpressionClass::CAST: {
      const auto& cast = expression.Cast<duckdb::CastExpression>();
      const std::string name = cast.child->GetExpressionClass() == ExpressionClass::CAST && cast.child->IsScalar()
                                   ? kNoName
                                   : ColumnNameOf(*cast.child);
      return name == kNoName ? WrittenType::Of(cast).name : name;
    }
    case ExpressionClass::SUBQUERY: {
      const auto& subquery = expression.Cast<duckdb::SubqueryExpression>();
      if (subquery.subquery_type == duckdb::SubqueryType::EXISTS) return "exists";
      const auto* select = dynamic_cast<const duckdb::SelectNode*>(subquery.subquery->node.get());
      if (subquery.subquery_type != duckdb::SubqueryType::SCALAR || select == nullptr) return kNoName;
      const duckdb::ParsedExpression& first = *select->select_list.at(0);
      return first.HasAlias() ? first.GetAlias() : ColumnNameOf(first);
    }
    default: return expression.GetExpressionType() == duckdb::ExpressionType::OPERATOR_COALESCE ? "coalesce" : kNoName;
  }
}

bool HasStar(const duckdb::ParsedExpression& expression) {
  bool has_star = false;
  duckdb::ParsedExpressionIterator::VisitExpressionClass(expression, ExpressionClass::STAR,
                                                         [&](const duckdb::ParsedExpression&) { has_star = true; });
  return has_star;
}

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
    switch (expression->GetExpressionClass()) {
      case ExpressionClass::PARAMETER: FillIn(expression); break;
      case ExpressionClass::CAST: RewriteCast(expression); break;
      case ExpressionClass::FUNCTION: RewriteCall(expression); break;
      case ExpressionClass::WINDOW: RewriteWindow(expression); break;
      case ExpressionClass::SUBQUERY: RewriteAny(expression); break;
      case ExpressionClass::COMPARISON:
        RewriteSystemComparison(expression->Cast<duckdb::ComparisonExpression>());
        break;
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
    if (auto* call = dynamic_cast<duckdb::TableFunctionRef*>(table.get())) NameOnlyColumn(*call);
    auto* named = dynamic_cast<duckdb::BaseTableRef*>(table.get());
    if (named != nullptr) named->catalog_name.clear();  // Clients put the name of their database there.
    const auto* call = dynamic_cast<duckdb::TableFunctionRef*>(table.get());
    if (named == nullptr ? call == nullptr : named->schema_name.empty() && IsWithName(named->table_name)) return;
    const auto* function = call ? dynamic_cast<duckdb::FunctionExpression*>(call->function.get()) : nullptr;
    const std::string name = named ? named->table_name : function ? function->function_name : "";
    const std::optional<std::string> definition =
        SystemRelation(named ? named->schema_name : "", named ? name : name + "()");
    if (!definition) return;
    auto query = duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(ParseStatement(*definition));
    auto subquery =
        duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query), table->alias.empty() ? name : table->alias);
    subquery->column_name_alias = table->column_name_alias;
    table = std::move(subquery);
  }

  // In PostgreSQL, the alias of a function that returns plain values also names their column.
  static void NameOnlyColumn(duckdb::TableFunctionRef& table) {
    auto* call = dynamic_cast<duckdb::FunctionExpression*>(table.function.get());
    if (call == nullptr || (call->function_name != "generate_series" && call->function_name != "unnest")) return;
    if (call->function_name == "unnest" && !call->children.empty())
      call->children[0] = AsList(std::move(call->children[0]));
    if (!table.alias.empty() && table.column_name_alias.empty()) table.column_name_alias = {table.alias};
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
  RegisterSystemFunctions(database);
}

}  // namespace meltrun::sql::postgres
