#pragma once

#include <duckdb.hpp>

namespace meltrun::sql::postgres {

// Registers the functions that macros and overloads call where DuckDB has none that would do.
void RegisterDialectFunctions(duckdb::DatabaseInstance& database);

// Throws an SqlError if `text`, which is to be an integer, has a fraction or an exponent. DuckDB would round it.
void RejectFraction(std::string_view text);

}  // namespace meltrun::sql::postgres
