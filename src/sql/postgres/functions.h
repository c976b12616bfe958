#pragma once

namespace duckdb {
class DatabaseInstance;
}

namespace meltrun::sql::postgres {

// Registers the functions by which an expression follows PostgreSQL where that depends on its arguments' types.
void RegisterDialectFunctions(duckdb::DatabaseInstance& database);

}  // namespace meltrun::sql::postgres
