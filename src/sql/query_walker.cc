#include "sql/query_walker.h"

#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "sql/lake_catalog.h"

namespace meltrun::sql {
namespace {

// It also clears the positions in the query's text, which DuckDB would show as positions in the statement that it runs.
class TableQualifier final : public QueryWalker {
 public:
  explicit TableQualifier(std::function<std::string(const std::string&)> space_for)
      : space_for_(std::move(space_for)) {}

 private:
  void LeaveExpression(ExpressionPtr& expression) override { expression->SetQueryLocation({}); }
  void LeaveTable(TablePtr& table) override {
    table->query_location = {};
    auto* named = dynamic_cast<duckdb::BaseTableRef*>(table.get());
    if (named == nullptr || !named->schema_name.empty() || IsWithName(named->table_name)) return;
    named->schema_name = space_for_(named->table_name);
    if (!named->schema_name.empty()) named->catalog_name = kLakeCatalogName;
  }

  const std::function<std::string(const std::string&)> space_for_;
};

}  // namespace

void QueryWalker::WalkQuery(duckdb::QueryNode& node) {
  EnterQuery(node);
  const duckdb::case_insensitive_set_t outer_names = with_names_;
  for (auto& [name, definition] : node.cte_map.map) {
    WalkQuery(*definition->query->node);
    with_names_.insert(name);
  }
  if (auto* select = dynamic_cast<duckdb::SelectNode*>(&node)) {
    WalkTable(select->from_table);
    WalkAll(select->select_list);
    WalkAll(select->groups.group_expressions);
    for (auto* clause : {&select->where_clause, &select->having, &select->qualify}) WalkExpression(*clause);
  } else if (auto* operation = dynamic_cast<duckdb::SetOperationNode*>(&node)) {
    for (const auto& child : operation->children) WalkQuery(*child);
  } else if (auto* recursion = dynamic_cast<duckdb::RecursiveCTENode*>(&node)) {
    WalkQuery(*recursion->left);
    with_names_.insert(recursion->ctename);
    WalkQuery(*recursion->right);
  }
  duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(node, [&](ExpressionPtr& one) { WalkExpression(one); });
  with_names_ = outer_names;
}

void QueryWalker::WalkTable(TablePtr& table) {
  if (auto* named = dynamic_cast<duckdb::BaseTableRef*>(table.get()); named != nullptr && named->at_clause) {
    WalkExpression(named->at_clause->ExpressionMutable());
  } else if (auto* join = dynamic_cast<duckdb::JoinRef*>(table.get())) {
    WalkTable(join->left);
    WalkTable(join->right);
    WalkExpression(join->condition);
  } else if (auto* subquery = dynamic_cast<duckdb::SubqueryRef*>(table.get())) {
    WalkQuery(*subquery->subquery->node);
  } else if (auto* call = dynamic_cast<duckdb::TableFunctionRef*>(table.get())) {
    duckdb::ParsedExpressionIterator::EnumerateChildren(*call->function,
                                                        [&](ExpressionPtr& one) { WalkExpression(one); });
  } else if (auto* list = dynamic_cast<duckdb::ExpressionListRef*>(table.get())) {
    for (auto& row : list->values) WalkAll(row);
  } else if (auto* pivot = dynamic_cast<duckdb::PivotRef*>(table.get())) {
    WalkTable(pivot->source);
    WalkAll(pivot->aggregates);
  } else if (auto* show = dynamic_cast<duckdb::ShowRef*>(table.get()); show != nullptr && show->query) {
    WalkQuery(*show->query);
  }
  LeaveTable(table);
}

void QueryWalker::WalkExpression(ExpressionPtr& expression) {
  if (!expression) return;
  EnterExpression(expression);
  if (auto* subquery = dynamic_cast<duckdb::SubqueryExpression*>(expression.get()))
    WalkQuery(*subquery->subquery->node);
  duckdb::ParsedExpressionIterator::EnumerateChildren(*expression,
                                                      [&](ExpressionPtr& child) { WalkExpression(child); });
  LeaveExpression(expression);
}

void QueryWalker::WalkAll(duckdb::vector<ExpressionPtr>& expressions) {
  for (ExpressionPtr& expression : expressions) WalkExpression(expression);
}

bool HasStar(const duckdb::ParsedExpression& expression) {
  bool has_star = false;
  duckdb::ParsedExpressionIterator::VisitExpressionClass(expression, duckdb::ExpressionClass::STAR,
                                                         [&](const duckdb::ParsedExpression&) { has_star = true; });
  return has_star;
}

void QualifyTables(duckdb::QueryNode& query, const std::function<std::string(const std::string&)>& space_for) {
  TableQualifier(space_for).WalkQuery(query);
}

}  // namespace meltrun::sql
