#pragma once

#include <duckdb.hpp>
#include <duckdb/parser/query_node.hpp>

namespace meltrun::sql {

using ExpressionPtr = duckdb::unique_ptr<duckdb::ParsedExpression>;
using TablePtr = duckdb::unique_ptr<duckdb::TableRef>;

// Visits every part of a parsed query, its subqueries included. A subclass may change or replace the parts.
class QueryWalker {
 public:
  virtual ~QueryWalker() = default;

  void WalkQuery(duckdb::QueryNode& node);
  // `expression` may be null.
  void WalkExpression(ExpressionPtr& expression);

 protected:
  // The Enter functions are called before the parts within are visited, and the Leave functions after.
  virtual void EnterQuery(duckdb::QueryNode& /*node*/) {}
  virtual void EnterExpression(ExpressionPtr& /*expression*/) {}
  virtual void LeaveExpression(ExpressionPtr& /*expression*/) {}
  virtual void LeaveTable(TablePtr& /*table*/) {}

  // Whether a WITH clause that is in scope has this name.
  bool IsWithName(const std::string& name) const { return with_names_.contains(name); }

 private:
  void WalkTable(TablePtr& table);
  void WalkAll(duckdb::vector<ExpressionPtr>& expressions);

  duckdb::case_insensitive_set_t with_names_;
};

// Whether the expression has a `*` or a COLUMNS(), and so may stand for several columns.
bool HasStar(const duckdb::ParsedExpression& expression);

// Gives a namespace to each table name that has none and is not that of a WITH clause. `space_for` is given the name,
// and may return "" to leave it as it is.
void QualifyTables(duckdb::QueryNode& query, const std::function<std::string(const std::string&)>& space_for);

}  // namespace meltrun::sql
