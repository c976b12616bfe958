#include "service/reports/pipeline_report.h"

#include "base/datetime.h"

namespace meltrun::service {

Json StatusOf(const ingest::StoredPipeline& pipeline, const std::string& address) {
  const ingest::PipelineState& state = pipeline.state();
  Json status = {{"name", pipeline.name()},
                 {"state", pipeline.tables().empty() ? "new"
                           : state.is_paused         ? "paused"
                           : state.has_failed        ? "failed"
                                                     : "active"},
                 {"source", address},
                 {"tables", Json::array()},
                 {"lag", nullptr},
                 {"partitions", Json::array()},
                 {"slot", nullptr},
                 {"sample_rate", state.sample_rate},
                 {"last_error", state.last_error},
                 {"last_error_at", state.last_error ? Json(FormatInstant(state.last_error_ms)) : Json()}};
  for (const auto& table : pipeline.tables()) status["tables"].push_back(table->name().ToString());
  return status;
}

}  // namespace meltrun::service
