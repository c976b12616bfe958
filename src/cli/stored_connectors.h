#pragma once

#include "cli/session.h"
#include "pipeline/connector.h"

namespace meltrun::cli {

// Adds the options of a command that may have to reach a pipeline's source. Tables store no passwords.
std::vector<Option> WithSourceCommandOptions(std::vector<Option> options);

// The connector through which such a command reaches the source. It is made from the pipeline's stored state, its
// section of meltrun.toml if there is one, and the command's `arguments`.
std::shared_ptr<ingest::Connector> ConnectorFor(const std::string& pipeline, const ingest::PipelineState& state,
                                                const Session& session, const Arguments& arguments);

}  // namespace meltrun::cli
