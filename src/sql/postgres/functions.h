#pragma once

#include <duckdb.hpp>

namespace meltrun::sql::postgres {

// Registers the functions that macros and overloads call where DuckDB has none that would do.
void RegisterDialectFunctions(duckdb::DatabaseInstance& database);

// Throws an SqlError if `text`, which is to be an integer, has a fraction or an exponent. DuckDB would round it.
void RejectFraction(std::string_view text);

// Makes the body of a function that computes one row at a time. A null argument gives null.
using RowComputation = std::function<duckdb::Value(duckdb::ClientContext&, const duckdb::vector<duckdb::Value>&)>;
duckdb::scalar_function_t ComputeRowByRow(RowComputation compute);

}  // namespace meltrun::sql::postgres
