#pragma once

#include "sql/postgres/expressions.h"

namespace meltrun::sql::postgres {

// The macro that replaces a call, whatever the types of its arguments. Null if there is none.
const Macro* FindMacro(const duckdb::FunctionExpression& call);

}  // namespace meltrun::sql::postgres
