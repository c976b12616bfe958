#pragma once

#include <duckdb/parser/tableref/table_function_ref.hpp>

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// Replaces the call of a function or an operator that DuckDB lacks, or that would give another value there.
void RewriteCall(ExpressionPtr& expression);
// The same for a window function.
void RewriteWindow(ExpressionPtr& expression);
// The same for a function in FROM.
void RewriteTableFunction(duckdb::TableFunctionRef& table);
// Makes `x = ANY(array)` null for a null array. With a constant array it becomes `x IN (...)`, which a scan can use to
// skip files.
void RewriteAny(ExpressionPtr& expression);
// Rewrites the operands of IN and of a subscript.
void RewriteOperator(duckdb::OperatorExpression& operation);

// Whether the parser has made this call of EXTRACT(field FROM value).
bool IsExtract(const duckdb::FunctionExpression& call);

// Puts nulls where PostgreSQL does unless the order says where: as if they were larger than any value.
void PlaceNulls(duckdb::vector<duckdb::OrderByNode>& orders);

}  // namespace meltrun::sql::postgres
