#pragma once

#include "catalog/catalog.h"
#include "storage/stores.h"

// The registry of catalogs. The scheme of a catalog's URI chooses its kind: SQLite, PostgreSQL or REST. To support
// another kind, add an entry to the table in registry.cc. Each function throws a usage error for an unknown scheme.
namespace meltrun::catalog {

// The warehouse of a SQL catalog if the user names none: a folder in the working directory.
inline constexpr const char* kDefaultWarehouse = "warehouse";

// What the user says about the catalog to use.
struct CatalogOptions {
  std::optional<std::string> uri;        // The default is the SQLite file catalog.db in a local warehouse.
  std::string uri_label;                 // What errors call the URI. They never quote it, as it may hold a password.
  std::string name;                      // Tells apart the SQL catalogs that share a database.
  std::optional<std::string> warehouse;  // Where new tables go.
  Properties properties;
  Properties storage_properties;
};

// Makes the catalog that `options` name. It does not connect, or create any file, until it is used.
std::unique_ptr<Catalog> OpenCatalog(const CatalogOptions& options, storage::Stores& stores, Clock& clock);

// Whether processes on other machines can use the same catalog.
bool IsShareable(const CatalogOptions& options);
// Whether the warehouse is a path or a store's location. Otherwise it may be a name that only the catalog understands.
bool WarehouseIsLocation(const CatalogOptions& options);

}  // namespace meltrun::catalog
