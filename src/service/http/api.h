#pragma once

#include "cost/prices.h"
#include "service/bookkeeper.h"
#include "service/http/route.h"
#include "service/queries/query_session.h"
#include "service/reports/pipeline_watch.h"
#include "service/reports/table_watch.h"
#include "service/requested_passes.h"

namespace meltrun::service {

// The handlers of /api, /metrics and /healthz, through which the dashboard and other clients watch and control a
// running process.
class Api {
 public:
  // The parts of the process that the API reports on or controls.
  struct Parts {
    const table::Environment& environment;
    std::string warehouse;
    cost::Prices prices;
    Bookkeeper& bookkeeper;
    Maintenance& maintenance;
    PipelineWatch& pipelines;
    std::function<QuerySession::Table(const std::string& query)> run_query;  // For the console.
    Logger log;
  };

  explicit Api(Parts parts) : parts_(std::move(parts)) {}

  // The routes refer to this object, which must outlive them.
  std::vector<HttpRoute> Routes();

 private:
  Json Status(const RoutedRequest& request);
  Json Activity(const RoutedRequest& request) const;
  Json Pipelines(const RoutedRequest& request);
  Json SetPaused(bool is_paused, const RoutedRequest& request);
  Json SetSampleRate(const RoutedRequest& request);
  Json Tables(const RoutedRequest& request);
  Json Table(const RoutedRequest& request);
  Json Optimize(const RoutedRequest& request);
  Json Cancel(const RoutedRequest& request);
  Json Groups(const RoutedRequest& request);
  Json Cost(const RoutedRequest& request);
  Json Query(const RoutedRequest& request);
  net::Reply Metrics(const RoutedRequest& request);

  // A summary of each table, with the optimizer's pass on it.
  Json Overviews(const std::vector<catalog::TableName>& names);
  // The statuses of this process's pipelines, and of those that are stored in `tables`.
  Json StatusesIn(const std::vector<catalog::TableName>& tables);
  // The pipeline that the request's path names. Throws ErrorKind::kNotFound if no table stores it.
  ingest::StoredPipeline PipelineIn(const RoutedRequest& request);
  std::vector<catalog::TableName> AllTables() const { return parts_.environment.catalog.AllTables(); }

  const Parts parts_;
  const int64_t started_ms_ = parts_.environment.clock.NowMs();
  TableWatch tables_{parts_.environment};
  RequestedPasses passes_{parts_.environment, parts_.maintenance, parts_.log};
};

}  // namespace meltrun::service
