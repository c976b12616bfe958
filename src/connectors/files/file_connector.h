#pragma once

#include "connectors/connector_kind.h"
#include "connectors/files/file_source.h"
#include "connectors/records/record_route.h"

namespace meltrun::ingest {

// The kind of source that reads files, folders, prefixes of an object store and standard input.
ConnectorKind FileConnectorKind();

// The options that say how files are read.
std::vector<Option> FileOptions();
// Reads those options, for a source that gives the files at `paths` to `routes`.
FileSource::Options FileSourceOptionsIn(const ConnectorSetup& setup, const Arguments& arguments,
                                        std::vector<std::string> paths, std::vector<RecordRoute> routes);

}  // namespace meltrun::ingest
