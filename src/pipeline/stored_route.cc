#include "pipeline/stored_route.h"

#include <ranges>

namespace meltrun::ingest {
namespace {

constexpr const char* kRoutePrefix = "meltrun.route.";

}  // namespace

std::vector<StoredRoute> StoredRoute::AllIn(const Properties& properties) {
  std::vector<StoredRoute> routes;
  for (const std::string& name : properties | std::views::keys) {
    if (!name.starts_with(kRoutePrefix)) continue;
    const Json stored = VersionedProperty(properties, name);
    routes.push_back({stored.at("pipeline"), stored.at("owner"), stored.at("options")});
  }
  return routes;
}

void StoredRoute::Store(Properties& properties) const {
  properties[kRoutePrefix + pipeline + (owner.empty() ? "" : "." + owner)] =
      JsonText({{"version", 1}, {"pipeline", pipeline}, {"owner", owner}, {"options", options}});
}

}  // namespace meltrun::ingest
