#pragma once

#include <duckdb.hpp>
#include <duckdb/parser/statement/select_statement.hpp>

#include "catalog/catalog.h"

// Turns the SQL text that a view stores into the query that DuckDB binds.
namespace meltrun::sql {

using QueryPtr = duckdb::unique_ptr<duckdb::SelectStatement>;

// The dialects of the views that meltrun makes and reads: that of `meltrun sql`, and that of its PostgreSQL port.
inline constexpr std::string_view kDuckDbDialect = "duckdb";
inline constexpr std::string_view kPostgresDialect = "postgresql";

// The entry of a version's summary that lists, as JSON, what the query called each of the view's columns when the
// version was made. A query that selects `*` has it, so that the view keeps its columns when a table gains more.
inline constexpr const char* kQueryColumnsKey = "meltrun.query-columns";

// Parses a view's text, and puts the tables that it names without a namespace into `default_space`. Throws unless the
// text is one query.
QueryPtr ParseViewQuery(const std::string& sql, std::string_view dialect, const std::string& default_space);
// Whether the query's columns depend on those that its tables have at the time, as with `SELECT *`.
bool SelectsStar(const duckdb::SelectStatement& query);

// The query that gives the rows of the view `name`, with its columns in the order of its schema. Throws if the view
// has no text in either of meltrun's dialects.
QueryPtr QueryOf(const catalog::TableName& name, const iceberg::ViewMetadata& view);

}  // namespace meltrun::sql
