#pragma once

#include "live/tail_server.h"
#include "service/bookkeeper.h"
#include "service/maintenance.h"
#include "service/reports/pipeline_watch.h"

namespace meltrun::service {

// Runs pipelines and the maintenance of tables side by side, within one memory budget. It is the core of `meltrun run`
// and `meltrun ingest --follow`: they call Start, run the pipelines, and call Finish.
class Service {
 public:
  // How one pipeline has ended.
  struct PipelineResult {
    std::unique_ptr<ingest::Driver> driver;  // Has the pipeline's report.
    std::optional<std::string> error;        // Set if the pipeline failed and was not resumed.
  };

  // Starts nothing. If `options` adopts written tables, those that the pipelines name are maintained from the start.
  Service(const table::Environment& environment, std::vector<ingest::PipelineDefinition> pipelines,
          Maintenance::Options options, cost::Prices prices, Logger log);

  // Starts maintenance in the background, and opens the pipelines that follow their sources to readers. Budgets go by
  // the figures of `bookkeeper`, which must last for as long as pipelines run.
  void Start(Bookkeeper& bookkeeper);

  const std::vector<ingest::PipelineDefinition>& pipelines() const { return pipelines_; }
  const Logger& log() const { return log_; }
  Maintenance& maintenance() { return maintenance_; }
  // Null before Start and after Finish.
  live::TailServer* tail_server() { return tail_server_.get(); }
  PipelineWatch& pipeline_watch() { return pipeline_watch_; }

  // Makes a driver for one of pipelines(), with its share of the memory. The driver ends on `stop`, logs the errors
  // that it retries after, and tells maintenance of its commits.
  std::unique_ptr<ingest::Driver> NewDriver(ingest::PipelineDefinition pipeline, const std::stop_token& stop);

  // Runs each pipeline on a thread of its own, and returns their results in order. It returns once all have ended and,
  // with `waits_for_stop`, `stop` is requested. Until then, a command can resume a pipeline that has failed.
  std::vector<PipelineResult> RunPipelines(Bookkeeper& bookkeeper, const std::stop_token& stop, bool waits_for_stop);

  // Stops background maintenance, and serving readers. Unless `stop` is requested, it then does all the maintenance
  // that is due.
  void Finish(const std::stop_token& stop);

 private:
  std::vector<ingest::PipelineDefinition> WithPublishers(std::vector<ingest::PipelineDefinition> pipelines,
                                                         Clock& clock);

  const cost::Prices prices_;
  Bookkeeper* bookkeeper_ = nullptr;
  const std::vector<ingest::PipelineDefinition> pipelines_;
  const Logger log_;
  const table::Environment pipeline_environment_;  // Before maintenance_, as making it fills in the groups' shares.
  Maintenance maintenance_;
  PipelineWatch pipeline_watch_;
  std::unique_ptr<live::TailServer> tail_server_;
};

}  // namespace meltrun::service
