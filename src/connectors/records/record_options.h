#pragma once

#include "connectors/connector_kind.h"
#include "connectors/records/record_route.h"

namespace meltrun::ingest {

// The options that every source of undecoded records takes.
std::vector<Option> RecordOptions();

// Reads those options for each route of `pipeline`, and adjusts its routes to them. `source_name` tells this pipeline's
// stream from others that write the same table by partial updates, unless the pipeline has a --name.
std::vector<RecordRoute> RecordRoutesIn(const PipelineArguments& given, PipelineDefinition& pipeline, Clock& clock,
                                        const std::string& source_name);

// The value of --input-format.
InputFormat FormatIn(const Arguments& arguments);
// The value of --delimiter, or 0 if it is not given.
char DelimiterIn(const Arguments& arguments);

}  // namespace meltrun::ingest
