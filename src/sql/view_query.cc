#include "sql/view_query.h"

#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "base/error.h"
#include "sql/postgres/dialect.h"
#include "sql/query_walker.h"

namespace meltrun::sql {
namespace {

QueryPtr ParseInDialect(const std::string& sql, std::string_view dialect) {
  duckdb::Parser parser;
  if (dialect == kPostgresDialect) {
    parser.statements.push_back(postgres::ParseStatement(sql));
  } else {
    parser.ParseQuery(sql);
  }
  if (parser.statements.size() != 1 || parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT)
    throw Error("its text is not one SELECT statement", "Define it again with CREATE OR REPLACE VIEW.");
  return duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(parser.statements[0]));
}

bool NodeSelectsStar(const duckdb::QueryNode& node) {
  if (const auto* operation = dynamic_cast<const duckdb::SetOperationNode*>(&node))
    return std::ranges::any_of(operation->children, [](const auto& child) { return NodeSelectsStar(*child); });
  const auto* select = dynamic_cast<const duckdb::SelectNode*>(&node);
  return select != nullptr && std::ranges::any_of(select->select_list, [](const auto& one) { return HasStar(*one); });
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
  // DuckDB would look for such a table among the reader's temporary ones and on the reader's search path too.
  QualifyTables(*query->node, [&](const std::string&) { return default_space; });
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
