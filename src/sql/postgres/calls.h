#pragma once

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// Replaces the call of a function or an operator that DuckDB lacks, or that would give another value there.
void RewriteCall(ExpressionPtr& expression);
// The same for a window function.
void RewriteWindow(ExpressionPtr& expression);
// Replaces `x = ANY(array)` with a constant array by `x IN (...)`, which a scan can use to skip files.
void RewriteAny(ExpressionPtr& expression);

// Puts nulls where PostgreSQL does unless the order says where: as if they were larger than any value.
void PlaceNulls(duckdb::vector<duckdb::OrderByNode>& orders);

}  // namespace meltrun::sql::postgres
