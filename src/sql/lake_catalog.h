#pragma once

#include "table/table.h"

namespace duckdb {
struct DBConfig;
}

namespace meltrun::sql {

// A name that no namespace is likely to have, since DuckDB could not tell the two apart.
inline constexpr const char* kLakeCatalogName = "meltrun_catalog";

// Lets DuckDB attach the environment's catalog, as a database of the type kLakeCatalogName. Namespaces are its schemas.
void RegisterLakeCatalog(duckdb::DBConfig& config, const table::Environment& environment);

}  // namespace meltrun::sql
