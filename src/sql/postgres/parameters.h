#pragma once

#include "sql/postgres/expressions.h"
#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {

// The literal that takes the place of a parameter. Throws an SqlError for a malformed binary value.
ExpressionPtr LiteralOf(const pgwire::Parameter& parameter);

// What takes the place of the `index`-th parameter while a statement is only described: a null of its type, or if the
// client has left that open, a parameter whose type DuckDB infers.
ExpressionPtr PlaceholderFor(size_t index, Oid type);

}  // namespace meltrun::sql::postgres
