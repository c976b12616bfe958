#pragma once

#include <filesystem>

#include "base/options.h"
#include "pipeline/driver.h"

namespace meltrun::ingest {

// What a connector is configured from, beside its arguments.
struct ConnectorSetup {
  Clock& clock;
  std::string warehouse;                  // As the user has given it.
  std::filesystem::path local_warehouse;  // Empty unless the warehouse is a folder.
};

// Describes one kind of source to the registry: how it is recognised, its options, and how its connectors are made.
struct ConnectorKind {
  using Notify = std::function<void(const std::string&)>;

  std::string name;   // As PipelineState::source_kind has it.
  std::string label;  // What messages call it, like "a kafka:// source".
  // Whether a SOURCE argument is meant to be of this kind.
  std::function<bool(const std::string& source)> recognizes;
  std::vector<Option> options;          // The options of `ingest` that not every kind takes.
  std::vector<Option> command_options;  // What commands may need to reach the source, since tables store no passwords.

  // Makes the connector of a pipeline that is to run. `pipeline` has everything else, and its routes may be adjusted.
  // Throws a usage error for wrong arguments. It does not contact the source.
  std::function<std::shared_ptr<Connector>(const ConnectorSetup&, const PipelineArguments&,
                                           PipelineDefinition& pipeline)>
      configure;
  // Makes a connector that only answers commands. `stored` is PipelineState::source, and may be null. `given` has the
  // command's options and, if meltrun.toml has the pipeline, its SOURCE and `options`.
  std::function<std::shared_ptr<Connector>(const std::string& pipeline, const Json& stored, const Arguments& given,
                                           const Notify& notify)>
      restore;
};

}  // namespace meltrun::ingest
