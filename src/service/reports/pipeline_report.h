#pragma once

#include "pipeline/connector.h"

namespace meltrun::service {

// The JSON that `pipeline status` and the API give for a pipeline. It does not contact the source, so the members about
// lag are empty until Connector::AddLag fills them.
Json StatusOf(const ingest::StoredPipeline& pipeline, const std::string& address);

}  // namespace meltrun::service
