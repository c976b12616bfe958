#pragma once

#include "base/json.h"

namespace meltrun::ingest {

// The options of a route, as a table with rejects keeps them so that `rejects replay` decodes as the pipeline does.
struct StoredRoute {
  std::string pipeline;
  std::string owner;  // See Route::owner.
  // The values of each option that was given, by its name. They are null for an option that may hold a secret.
  Json options;

  static std::vector<StoredRoute> AllIn(const Properties& properties);
  void Store(Properties& properties) const;
};

}  // namespace meltrun::ingest
