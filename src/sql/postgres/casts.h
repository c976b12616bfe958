#pragma once

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// Replaces a cast that DuckDB lacks, or that would give another value there.
void RewriteCast(ExpressionPtr& expression);

// Returns the literal '{1,2}' as a list of literals of unknown type. Any other expression is returned as it is.
ExpressionPtr AsList(ExpressionPtr expression);

// If `expression` is a string literal, gives it the type that it has in PostgreSQL when it is compared with `other`.
// DuckDB would reject '{1,2}', and round '0.125' to the scale of `other`.
void TypeLiteralLike(const duckdb::ParsedExpression& other, ExpressionPtr& expression);

// Replaces a cast to regclass, regtype or regnamespace by the name of the object. Elsewhere such a cast gives its OID.
void ShowObjectName(ExpressionPtr& expression);

}  // namespace meltrun::sql::postgres
