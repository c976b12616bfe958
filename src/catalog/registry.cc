#include "catalog/registry.h"

#include <absl/strings/strip.h>

#include "catalog/rest_catalog.h"
#include "catalog/sql_catalog.h"

namespace meltrun::catalog {
namespace {

Error NotACatalogUri(const CatalogOptions& options) {
  return Error::Usage(options.uri_label + " is not the address of a catalog",
                      "It takes sqlite:///relative/path.db, sqlite:////absolute/path.db, postgresql://host/database or "
                      "a REST catalog's https:// address.");
}

// Java's URIs start with "jdbc:", and SQLAlchemy's may name a driver, as in "postgresql+psycopg2://". Drops both.
std::string PlainUri(const CatalogOptions& options) {
  const std::string uri(absl::StripPrefix(options.uri.value_or("sqlite://"), "jdbc:"));
  if (!uri.contains("://")) throw NotACatalogUri(options);
  return uri.substr(0, uri.find_first_of("+:")) + uri.substr(uri.find("://"));
}

std::filesystem::path SqlitePath(const CatalogOptions& options) {
  if (!options.uri) {
    const std::string warehouse = options.warehouse.value_or(kDefaultWarehouse);
    if (!storage::IsRemote(warehouse)) return storage::LocalPath(warehouse) / "catalog.db";
    throw Error::Usage("a warehouse in an object store needs --catalog",
                       "Give sqlite:///catalog.db, postgresql://host/database or a REST catalog's https:// address.");
  }
  // As in SQLAlchemy, and so in PyIceberg, a relative path follows three slashes and an absolute one four.
  const std::string uri = PlainUri(options);
  if (std::string_view path = uri; absl::ConsumePrefix(&path, "sqlite:///") && !path.empty()) return path;
  throw NotACatalogUri(options);
}

std::unique_ptr<Catalog> NewSqlCatalog(std::unique_ptr<SqlDatabase> database, const CatalogOptions& options,
                                       storage::Stores& stores) {
  const std::string warehouse = storage::CanonicalLocation(options.warehouse.value_or(kDefaultWarehouse));
  return std::make_unique<SqlCatalog>(std::move(database), options.name, warehouse, stores);
}

std::unique_ptr<Catalog> OpenSqliteCatalog(const CatalogOptions& options, storage::Stores& stores, Clock&) {
  return NewSqlCatalog(OpenSqlite(SqlitePath(options)), options, stores);
}

std::unique_ptr<Catalog> OpenPostgresCatalog(const CatalogOptions& options, storage::Stores& stores, Clock&) {
  return NewSqlCatalog(OpenPostgres(PlainUri(options), options.properties), options, stores);
}

std::unique_ptr<Catalog> OpenRestCatalog(const CatalogOptions& options, storage::Stores& stores, Clock& clock) {
  Properties properties = Overlaid(options.storage_properties, options.properties);
  properties["uri"] = PlainUri(options);
  if (options.warehouse) properties.emplace("warehouse", *options.warehouse);
  return std::make_unique<RestCatalog>(std::move(properties), stores.s3_client(), clock);
}

// One kind of catalog, and the schemes that select it.
struct CatalogKind {
  std::vector<std::string_view> schemes;
  decltype(&OpenCatalog) open;
  bool is_shareable = true;
  bool warehouse_is_location = true;
};

const CatalogKind& KindOf(const CatalogOptions& options) {
  static const std::vector<CatalogKind> kKinds = {
      {.schemes = {"sqlite"}, .open = OpenSqliteCatalog, .is_shareable = false},
      {.schemes = {"postgresql", "postgres"}, .open = OpenPostgresCatalog},
      {.schemes = {"https", "http"}, .open = OpenRestCatalog, .warehouse_is_location = false},
  };
  const std::string uri = PlainUri(options);
  for (const CatalogKind& kind : kKinds) {
    if (std::ranges::contains(kind.schemes, uri.substr(0, uri.find(':')))) return kind;
  }
  throw NotACatalogUri(options);
}

}  // namespace

std::unique_ptr<Catalog> OpenCatalog(const CatalogOptions& options, storage::Stores& stores, Clock& clock) {
  return KindOf(options).open(options, stores, clock);
}

bool IsShareable(const CatalogOptions& options) { return KindOf(options).is_shareable; }

bool WarehouseIsLocation(const CatalogOptions& options) { return KindOf(options).warehouse_is_location; }

}  // namespace meltrun::catalog
