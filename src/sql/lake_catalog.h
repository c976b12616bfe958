#pragma once

#include "table/live/table_reader.h"

namespace duckdb {
class ClientContext;
struct DBConfig;
}  // namespace duckdb

namespace meltrun::sql {

// The name of meltrun's catalog in DuckDB. No namespace is likely to have it; DuckDB would find such a name ambiguous.
inline constexpr const char* kLakeCatalogName = "meltrun_catalog";

// Lets DuckDB attach the environment's catalog, as a database of the type kLakeCatalogName. Namespaces are its schemas.
void RegisterLakeCatalog(duckdb::DBConfig& config, const table::Environment& environment);

// The committed version of a table that the context's transaction sees. Throws if there is no such table.
std::shared_ptr<const table::Table> LoadCommitted(duckdb::ClientContext& context, const catalog::TableName& name);

// Makes the context's transaction look its views up again, as one has changed. No query may be running in it.
void ForgetViews(duckdb::ClientContext& context);

}  // namespace meltrun::sql
