#pragma once

#include <stop_token>

#include "cli/pipeline.h"
#include "service/upkeep.h"

// Pipelines and the optimizer side by side, as `run` and `ingest --follow` have them.
namespace meltrun::cli {

// Requested by the first SIGTERM or SIGINT. A second one ends the process at once.
std::stop_token StopOnSignal();

// Lines with the time, on standard error.
service::Log TerminalLog(Clock& clock);

// Adds the default group if it is absent, and gives each group the threads and memory that it does not name.
// Returns the memory that is left for each pipeline.
int64_t ShareOut(const table::Environment& environment, size_t pipelines, std::vector<service::Group::Options>& groups);

// Makes the pipeline end on `stop`, and tell `upkeep` of its commits.
void Connect(Pipeline& pipeline, service::Upkeep& upkeep, const std::stop_token& stop);

}  // namespace meltrun::cli
