#include "cli/stored_connectors.h"

#include "cli/pipeline_options.h"
#include "cli/terminal.h"
#include "connectors/registry.h"

namespace meltrun::cli {

std::vector<Option> WithSourceCommandOptions(std::vector<Option> options) {
  options.push_back({"--config", "PATH", "Where pipelines' settings are (default: meltrun.toml)"});
  options.append_range(ingest::SourceCommandOptions());
  return options;
}

std::shared_ptr<ingest::Connector> ConnectorFor(const std::string& pipeline, const ingest::PipelineState& state,
                                                const Session& session, const Arguments& arguments) {
  const std::vector<PipelineArguments> configured = session.config().Pipelines();
  const auto found = std::ranges::find(configured, pipeline, PipelineNameIn);
  return RestoreConnector(pipeline, state, found == configured.end() ? nullptr : &found->own, &arguments, PrintNotice);
}

}  // namespace meltrun::cli
