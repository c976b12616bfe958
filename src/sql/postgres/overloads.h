#pragma once

#include "sql/postgres/expressions.h"

// Rewrites that depend on the arguments' types, and so take place as a statement is bound.
namespace meltrun::sql::postgres {

// Whether the function or operator `name` has overloads. The function meltrun_<name> then chooses among them.
bool HasOverloads(std::string_view name);

void RegisterOverloads(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql::postgres
