#pragma once

#include "connectors/connector_kind.h"
#include "pipeline/reference_table.h"

namespace meltrun::ingest {

// This is the one place that lists the kinds of source. The rest of meltrun reaches them through these functions.

// The options of `ingest` that only some kinds of source take, each with the kinds that do.
std::vector<Option> SourceOptions();
// The options with which a command such as `pipeline status` can reach a pipeline's source.
std::vector<Option> SourceCommandOptions();

// Throws a usage error if a pipeline has an option that its kind of source does not take.
void RequireOptionsSuitSource(const PipelineArguments& given);
// Makes the connector for a pipeline's SOURCE, as ConnectorKind::configure does.
std::shared_ptr<Connector> ConfigureConnector(const ConnectorSetup& setup, const PipelineArguments& given,
                                              PipelineDefinition& pipeline);
// Makes a connector that only answers commands, from a pipeline's stored state. `configured` has the pipeline's
// arguments in meltrun.toml, and `command` the values of SourceCommandOptions. Either may be null.
std::shared_ptr<Connector> RestoreConnector(const std::string& pipeline, const PipelineState& state,
                                            const Arguments* configured = nullptr, const Arguments* command = nullptr,
                                            const ConnectorKind::Notify& notify = nullptr);

// Names the stream that cannot give again what a rollback takes from `table`, and says why. Returns nothing if it can.
// `connectors` are those of the table's pipelines.
std::optional<std::string> WhyNotReplayable(const table::Table& table, const table::Advance& rewound,
                                            std::vector<std::shared_ptr<Connector>> connectors);

// Throws a usage error, which names `option`, unless `url` is the address of a database that `verify` can read.
void RequireReferenceAddress(const std::string& url, const std::string& option);
// Opens the table that `table` is to be compared with. If `name` is empty, that is the one that it mirrors or is named
// like.
std::unique_ptr<ReferenceTable> OpenReferenceTable(const std::string& url, const table::Table& table,
                                                   const std::string& name);

}  // namespace meltrun::ingest
