#pragma once

#include "connectors/records/reject_table.h"
#include "pipeline/driver.h"

namespace meltrun::ingest {

// What a replay has done with the rejects of a table.
struct ReplayReport {
  int64_t applied = 0;
  int64_t superseded = 0;                // Removed without being applied, since their rows have had newer changes.
  std::map<RejectId, std::string> kept;  // Why each of the others is still a reject.
};

// Applies those rejects of `table` that the pipeline's route with this `owner` now decodes, each exactly once and in
// the order of their arrival, and removes them from the rejects. It overwrites no newer change. The pipeline may be
// running.
void ReplayRejects(const table::Environment& environment, const PipelineDefinition& pipeline, const std::string& owner,
                   const catalog::TableName& table, ReplayReport& report);

}  // namespace meltrun::ingest
