#pragma once

#include <duckdb.hpp>

#include "iceberg/view_metadata.h"

namespace meltrun::sql {

// The entry for a stored view in DuckDB's catalog. Its text is parsed only when a query reads it, so a view that
// meltrun cannot run is still listed, with the columns of its stored schema.
std::unique_ptr<duckdb::CatalogEntry> NewLakeView(duckdb::ClientContext& context, duckdb::SchemaCatalogEntry& parent,
                                                  const std::string& name, iceberg::ViewMetadata view);

}  // namespace meltrun::sql
