#pragma once

#include "pgwire/backend.h"
#include "sql/query_walker.h"

namespace meltrun::sql::postgres {

// Parses one statement of PostgreSQL's SQL, and rewrites it so that DuckDB answers as PostgreSQL would. The n-th of
// `parameters` takes the place of $n. Throws DuckDB's exception or an SqlError.
duckdb::unique_ptr<duckdb::SQLStatement> ParseStatement(const std::string& sql,
                                                        const duckdb::vector<ExpressionPtr>& parameters = {});

// The query of a SELECT or of its EXPLAIN. Null for any other statement.
duckdb::QueryNode* QueryIn(duckdb::SQLStatement& statement);

// Registers the functions that rewritten statements call.
void RegisterFunctions(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql::postgres
