#pragma once

#include "cli/session.h"
#include "pipeline/driver.h"

namespace meltrun::cli {

// All options of `ingest`, which are also the keys of a pipeline in meltrun.toml.
std::vector<Option> PipelineOptionList();

// Turns those options into what the driver takes. It checks them, and reads nothing but a schema file.
ingest::PipelineDefinition DefinePipeline(const Session& session, const PipelineArguments& given, bool follows);
// The pipeline's --name, or else the name of its first table.
std::string PipelineNameIn(const PipelineArguments& given);
// Reads a sample rate from 0 to 1. Throws a usage error.
double ParseRate(const std::string& text);

}  // namespace meltrun::cli
