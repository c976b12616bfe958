#include "sql/view_query.h"

#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "base/error.h"
#include "sql/lake_catalog.h"

namespace meltrun::sql {
namespace {

// The one place where a view's text is parsed. Both dialects are read by DuckDB's rules.
QueryPtr ParseInDialect(const std::string& sql, std::string_view /*dialect*/) {
  duckdb::Parser parser;
  parser.ParseQuery(sql);
  if (parser.statements.size() != 1 || parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT)
    throw Error("its text is not one SELECT statement", "Define it again with CREATE OR REPLACE VIEW.");
  return duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(parser.statements[0]));
}

// Gives a namespace to each table name that has none and is not that of a WITH clause in scope. DuckDB would look for
// such a name among the reader's temporary tables and on the reader's search path too. It also clears the positions in
// the view's text, which an error would show as positions in the reader's statement.
class TableQualifier {
 public:
  explicit TableQualifier(std::string space) : space_(std::move(space)) {}

  void VisitQuery(duckdb::QueryNode& node) {
    const duckdb::case_insensitive_set_t outer_names = with_names_;
    for (auto& [name, definition] : node.cte_map.map) {
      VisitQuery(*definition->query->node);
      with_names_.insert(name);
    }
    if (auto* select = dynamic_cast<duckdb::SelectNode*>(&node)) {
      VisitTable(*select->from_table);
      VisitAll(select->select_list);
      VisitAll(select->groups.group_expressions);
      for (const auto* clause : {&select->where_clause, &select->having, &select->qualify}) Visit(clause->get());
    } else if (auto* operation = dynamic_cast<duckdb::SetOperationNode*>(&node)) {
      for (const auto& child : operation->children) VisitQuery(*child);
    } else if (auto* recursion = dynamic_cast<duckdb::RecursiveCTENode*>(&node)) {
      VisitQuery(*recursion->left);
      with_names_.insert(recursion->ctename);
      VisitQuery(*recursion->right);
    }
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(node, [&](ExpressionPtr& one) { Visit(one.get()); });
    with_names_ = outer_names;
  }

 private:
  using ExpressionPtr = duckdb::unique_ptr<duckdb::ParsedExpression>;

  void VisitTable(duckdb::TableRef& table) {
    table.query_location = {};
    if (auto* named = dynamic_cast<duckdb::BaseTableRef*>(&table)) {
      if (!named->schema_name.empty() || with_names_.contains(named->table_name)) return;
      named->catalog_name = kLakeCatalogName;
      named->schema_name = space_;
    } else if (auto* join = dynamic_cast<duckdb::JoinRef*>(&table)) {
      VisitTable(*join->left);
      VisitTable(*join->right);
      Visit(join->condition.get());
    } else if (auto* subquery = dynamic_cast<duckdb::SubqueryRef*>(&table)) {
      VisitQuery(*subquery->subquery->node);
    } else if (auto* call = dynamic_cast<duckdb::TableFunctionRef*>(&table)) {
      Visit(call->function.get());
    } else if (auto* list = dynamic_cast<duckdb::ExpressionListRef*>(&table)) {
      for (const auto& row : list->values) VisitAll(row);
    } else if (auto* pivot = dynamic_cast<duckdb::PivotRef*>(&table)) {
      VisitTable(*pivot->source);
      VisitAll(pivot->aggregates);
    } else if (auto* show = dynamic_cast<duckdb::ShowRef*>(&table); show != nullptr && show->query) {
      VisitQuery(*show->query);
    }
  }

  // `expression` may be null.
  void Visit(duckdb::ParsedExpression* expression) {
    if (expression == nullptr) return;
    expression->SetQueryLocation({});
    if (auto* subquery = dynamic_cast<duckdb::SubqueryExpression*>(expression)) VisitQuery(*subquery->subquery->node);
    duckdb::ParsedExpressionIterator::EnumerateChildren(*expression, [&](ExpressionPtr& child) { Visit(child.get()); });
  }

  void VisitAll(const duckdb::vector<ExpressionPtr>& expressions) {
    for (const ExpressionPtr& expression : expressions) Visit(expression.get());
  }

  std::string space_;
  duckdb::case_insensitive_set_t with_names_;
};

bool NodeSelectsStar(const duckdb::QueryNode& node) {
  if (const auto* operation = dynamic_cast<const duckdb::SetOperationNode*>(&node))
    return std::ranges::any_of(operation->children, [](const auto& child) { return NodeSelectsStar(*child); });
  const auto* select = dynamic_cast<const duckdb::SelectNode*>(&node);
  if (select == nullptr) return false;
  bool has_star = false;
  for (const auto& column : select->select_list) {
    duckdb::ParsedExpressionIterator::VisitExpressionClass(*column, duckdb::ExpressionClass::STAR,
                                                           [&](const duckdb::ParsedExpression&) { has_star = true; });
  }
  return has_star;
}

// The query `SELECT columns FROM (query) AS alias`.
QueryPtr Projected(QueryPtr query, const std::string& alias, const std::vector<std::string>& columns) {
  auto select = duckdb::make_uniq<duckdb::SelectNode>();
  for (const std::string& column : columns)
    select->select_list.push_back(duckdb::make_uniq<duckdb::ColumnRefExpression>(column, alias));
  select->from_table = duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query), alias);
  QueryPtr outer = duckdb::make_uniq<duckdb::SelectStatement>();
  outer->node = std::move(select);
  return outer;
}

}  // namespace

QueryPtr ParseViewQuery(const std::string& sql, std::string_view dialect, const std::string& default_space) {
  QueryPtr query = ParseInDialect(sql, dialect);
  TableQualifier(default_space).VisitQuery(*query->node);
  return query;
}

bool SelectsStar(const duckdb::SelectStatement& query) { return NodeSelectsStar(*query.node); }

QueryPtr QueryOf(const catalog::TableName& name, const iceberg::ViewMetadata& view) {
  const iceberg::ViewVersion& version = view.version();
  const std::string space =
      version.default_namespace.empty() ? name.space : absl::StrJoin(version.default_namespace, ".");
  for (const std::string_view dialect : {kDuckDbDialect, kPostgresDialect}) {
    const std::optional<std::string> sql = version.Sql(dialect);
    if (!sql) continue;
    return At("view " + name.ToString(), [&] {
      try {
        QueryPtr query = ParseViewQuery(*sql, dialect, space);
        const auto columns = version.summary.find(kQueryColumnsKey);
        if (columns == version.summary.end()) return query;
        return Projected(std::move(query), name.table, Json::parse(columns->second));
      } catch (const duckdb::Exception& exception) {
        throw Error(duckdb::ErrorData(exception).RawMessage(), "Define it again with CREATE OR REPLACE VIEW.");
      }
    });
  }
  throw Error(fmt::format("view {} has SQL only for {}, which meltrun does not run", name.ToString(),
                          version.Dialects().empty() ? "other engines" : absl::StrJoin(version.Dialects(), " and ")),
              "Query it with the engine that made it, or create a view of another name with the same query here.");
}

}  // namespace meltrun::sql
