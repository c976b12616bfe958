#pragma once

#include "live/writers.h"
#include "service/http/route.h"

namespace meltrun::service {

// The routes under /v1 that serve the environment's SQL catalog by Iceberg's REST protocol. If the catalog is itself a
// REST catalog, the one route refuses clients. `warehouse` must be a canonical location. From the properties in
// `storage`, clients are told where the store is, but never its credentials. Before another engine loads a
// table, the `writers` of that table commit it if it is too stale. They may be null.
std::vector<HttpRoute> CatalogRoutes(const table::Environment& environment, std::string warehouse,
                                     const Properties& storage, live::WriterDirectory* writers,
                                     std::function<void(const std::string&)> notify);

}  // namespace meltrun::service
