// SqlCatalog's namespaces, and the moving of tables and views between them.
#include <fmt/format.h>

#include "base/meter.h"
#include "catalog/sql_catalog.h"

namespace meltrun::catalog {
namespace {

// A namespace without properties is stored as this one.
constexpr const char* kExistsKey = "exists";
constexpr std::string_view kInsertProperty =
    R"(INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
       VALUES ($1, $2, $3, $4) ON CONFLICT (catalog_name, namespace, property_key) DO )";

}  // namespace

std::set<std::string> SqlCatalog::Namespaces() {
  const std::scoped_lock lock(mutex_);
  Count(Counter::kCatalogRequests);
  std::set<std::string> spaces;
  if (!FindLayout()) return spaces;
  for (const auto& row : Execute(R"(SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1
                                    UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1)",
                                 {})
                             .rows) {
    const std::string space = row[0].value_or("");
    for (size_t end = space.size(); end != 0 && end != std::string::npos; end = space.rfind('.', end - 1))
      spaces.insert(space.substr(0, end));
  }
  return spaces;
}

Properties SqlCatalog::PropertiesOf(const std::string& space) {
  const std::scoped_lock lock(mutex_);
  Count(Counter::kCatalogRequests);
  Properties properties;
  if (!FindLayout()) return properties;
  const auto found = Execute(R"(SELECT property_key, property_value FROM iceberg_namespace_properties
                                WHERE catalog_name = $1 AND namespace = $2)",
                             {space});
  for (const auto& row : found.rows) properties[row[0].value_or("")] = row[1].value_or("");
  properties.erase(kExistsKey);
  return properties;
}

bool SqlCatalog::MarkNamespace(const std::string& space) {
  return Execute(fmt::format("{}NOTHING", kInsertProperty), {space, kExistsKey, "true"}).changed_rows == 1;
}

bool SqlCatalog::SetProperties(const std::string& space, const Properties& updates,
                               const std::vector<std::string>& removals, bool must_be_new) {
  return TransactOrThrow([&] {
    if (!MarkNamespace(space) && must_be_new) return false;
    for (const auto& [key, value] : updates)
      Execute(fmt::format("{}UPDATE SET property_value = $4", kInsertProperty), {space, key, value});
    for (const std::string& key : removals) {
      if (key == kExistsKey) continue;
      Execute(
          "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = $3",
          {space, key});
    }
    return true;
  });
}

bool SqlCatalog::DropNamespace(const std::string& space) {
  return TransactOrThrow([&] {
    Execute("DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2", {space});
    return Execute("SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2", {space})
        .rows.empty();
  });
}

bool SqlCatalog::Rename(Kind kind, const TableName& from, const TableName& to) {
  return TransactOrThrow([&] {
    MarkNamespace(to.space);
    const std::string statement = fmt::format(R"(UPDATE iceberg_tables SET table_namespace = $4, table_name = $5
        WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 {} AND NOT EXISTS (
          SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $4 AND table_name = $5))",
                                              OfKind(kind));
    return Execute(statement, {from.space, from.table, to.space, to.table}).changed_rows == 1;
  });
}

}  // namespace meltrun::catalog
