#pragma once

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// Replaces a cast that DuckDB lacks, or that would give another value there.
void RewriteCast(ExpressionPtr& expression);

// Returns the literal '{1,2}' as a list of literals of unknown type. Any other expression is returned as it is.
ExpressionPtr AsList(ExpressionPtr expression);

// Replaces a cast to regclass, regtype or regnamespace by the name of the object. Elsewhere such a cast gives its OID.
void ShowObjectName(ExpressionPtr& expression);

}  // namespace meltrun::sql::postgres
