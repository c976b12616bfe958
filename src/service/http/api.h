#pragma once

#include <semaphore>

#include "cost/prices.h"
#include "service/asked_passes.h"
#include "service/bookkeeper.h"
#include "service/http/route.h"
#include "service/reports/pipeline_watch.h"
#include "service/reports/table_watch.h"

namespace meltrun::service {

// /api, /metrics and /healthz of a running process.
class Api {
 public:
  struct Answer {
    Json result;  // Its "columns" and "rows", or its "error".
    Usage usage;
  };
  struct Parts {
    const table::Environment& environment;
    std::string warehouse;
    cost::Prices prices;
    Bookkeeper& bookkeeper;
    Upkeep& upkeep;
    PipelineWatch& pipelines;
    std::function<Answer(const std::string& query)> run_query;
    Log log;
  };

  explicit Api(Parts parts) : parts_(std::move(parts)) {}

  std::vector<Route> Routes();

 private:
  Json Status(const Request& request);
  Json Activity(const Request& request) const;
  Json Pipelines(const Request& request);
  Json SetPaused(bool is_paused, const Request& request);
  Json SetSampleRate(const Request& request);
  Json Tables(const Request& request);
  Json Table(const Request& request);
  Json Optimize(const Request& request);
  Json Cancel(const Request& request);
  Json Groups(const Request& request);
  Json Cost(const Request& request);
  Json Query(const Request& request);
  net::Reply Metrics(const Request& request);

  Json Overviews(const std::vector<catalog::TableName>& names);
  Json StatusesIn(const std::vector<catalog::TableName>& tables);
  ingest::StoredPipeline PipelineIn(const Request& request);
  std::vector<catalog::TableName> AllTables() const { return parts_.environment.catalog.AllTables(); }

  const Parts parts_;
  const int64_t started_ms_ = parts_.environment.clock.NowMs();
  TableWatch tables_{parts_.environment};
  AskedPasses passes_{parts_.environment, parts_.upkeep, parts_.log};
  std::counting_semaphore<> free_consoles_{2};
};

}  // namespace meltrun::service
