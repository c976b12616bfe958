#pragma once

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// The name that PostgreSQL gives a result's column that has no alias. The expression must not be rewritten yet.
std::string ColumnNameOf(const duckdb::ParsedExpression& expression);

}  // namespace meltrun::sql::postgres
