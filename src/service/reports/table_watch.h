#pragma once

#include <map>
#include <mutex>

#include "table/table.h"

namespace meltrun::service {

// Reports on tables for the API, which is polled. It caches each table's metadata and summary, and reads again only
// what has changed, as every read costs requests. Safe for concurrent use.
class TableWatch {
 public:
  explicit TableWatch(const table::Environment& environment) : environment_(environment) {}

  // Loads the tables, as objects that belong to the caller. Skips any that is absent or fails to load.
  std::vector<std::shared_ptr<table::Table>> Load(const std::vector<catalog::TableName>& names);
  // A summary of each table that exists: FactsOf, ConditionOf and the optimizer's backlog, or else an "error".
  Json Summaries(const std::vector<catalog::TableName>& names);
  // The table's summary with its columns, properties, partitions and snapshots. Throws if there is no such table.
  Json Details(const catalog::TableName& name);

 private:
  // A cached table. It is evicted if nobody asks for it for some minutes.
  struct Watched {
    table::Table table;
    Json summary;  // Null until it is computed for the table's current version.
    int64_t asked_ms = 0;

    Watched(const table::Environment& environment, const catalog::TableName& name)
        : table(environment, name, std::nullopt) {}
  };

  // Refreshes and visits each table, skipping those that do not exist. An outage is thrown, and any other error goes to
  // `on_failure`.
  void ForEach(const std::vector<catalog::TableName>& names, const std::function<void(Watched&)>& visit,
               const std::function<void(const catalog::TableName&, const Error&)>& on_failure);
  static const Json& SummaryOf(Watched& watched);

  const table::Environment& environment_;
  std::mutex mutex_;
  std::map<catalog::TableName, Watched> watched_;
};

}  // namespace meltrun::service
