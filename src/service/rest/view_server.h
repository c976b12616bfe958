#pragma once

#include "service/rest/names.h"
#include "table/table.h"

namespace meltrun::service {

// The REST catalog's endpoints that read or write a view's metadata. `warehouse` must be a canonical location.
class ViewServer {
 public:
  ViewServer(const table::Environment& environment, catalog::SqlCatalog& catalog, std::string warehouse)
      : environment_(environment), catalog_(catalog), warehouse_(std::move(warehouse)) {}

  net::Reply Create(const RoutedRequest& request);
  net::Reply Register(const RoutedRequest& request);
  net::Reply Load(const RoutedRequest& request);
  net::Reply Commit(const RoutedRequest& request);
  net::Reply Drop(const RoutedRequest& request);

 private:
  catalog::StoredView Current(const catalog::TableName& name);
  // The metadata after `updates`, once it is known to be valid.
  iceberg::ViewMetadata Next(const iceberg::ViewMetadata& base, const Json& updates) const;

  const table::Environment& environment_;
  catalog::SqlCatalog& catalog_;
  const std::string warehouse_;
};

}  // namespace meltrun::service
