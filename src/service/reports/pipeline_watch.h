#pragma once

#include <future>

#include "service/budget.h"
#include "service/reports/pipeline_report.h"

namespace meltrun::service {

// Reports the status of pipelines for the API, with what only the process that runs them knows. It contacts only the
// sources of this process's own pipelines, since whoever can write a table could name any host in a stored state.
class PipelineWatch {
 public:
  using Pipelines = std::map<std::string, ingest::StoredPipeline>;

  // `own` are the pipelines that this process runs.
  PipelineWatch(const std::vector<ingest::PipelineDefinition>& own, Clock& clock);

  // These say that one of its own pipelines has started, and that it has ended, with its error if it failed.
  void NoteStart(const std::string& name);
  void NoteEnd(const std::string& name, std::optional<std::string> error);

  // A list with the status of each `stored` pipeline and each of its own. A slow source leaves its lag unknown.
  Json Statuses(Pipelines stored);

 private:
  // A pipeline that this process runs.
  struct Own {
    std::shared_ptr<const ingest::Connector> connector;
    std::shared_ptr<const ingest::TailPublisher> readers;  // Null unless it follows its source.
    std::shared_ptr<const Budget> budget;
    Json facts;  // The members of its status that come from its configuration.
    bool is_running = true;
    std::optional<std::string> error;
    std::shared_future<Json> lag;
    int64_t asked_ms = 0;  // When the source was last asked for the lag.
  };

  std::shared_future<Json> AskForLag(const ingest::StoredPipeline& pipeline, Own& own);

  Clock& clock_;
  std::mutex mutex_;
  std::map<std::string, Own> own_;
};

}  // namespace meltrun::service
