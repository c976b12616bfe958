#include "cli/clusters.h"

#include "cli/pipeline_options.h"

namespace meltrun::cli {

std::vector<Option> WithClusterOptions(std::vector<Option> options) {
  options.push_back({"--config", "PATH", "Where pipelines' settings are (default: meltrun.toml)"});
  options.push_back({"--kafka", "NAME=VALUE", "A setting that the brokers need; may be repeated", Option::kRepeated});
  return options;
}

std::optional<ingest::KafkaAddress> AddressOf(const std::string& pipeline, const ingest::PipelineState& state,
                                              const Session& session, const Arguments& arguments) {
  std::optional<ingest::KafkaAddress> address = state.kafka;
  for (const PipelineArguments& given : session.config().Pipelines()) {
    if (PipelineNameIn(given) == pipeline) address = KafkaAddressIn(given);
  }
  if (address) address->settings = Overlaid(address->settings, arguments.Pairs("--kafka"));
  return address;
}

std::optional<ingest::postgres::Address> DatabaseOf(const std::string& pipeline, const ingest::PipelineState& state,
                                                    const Session& session, const Arguments& arguments) {
  std::optional<ingest::postgres::Address> address = state.postgres;
  if (!address) return std::nullopt;
  for (const PipelineArguments& given : session.config().Pipelines()) {
    if (PipelineNameIn(given) == pipeline) address->url = PostgresAddressIn(given).value_or(*address).url;
  }
  address->url = arguments.Text("--source", address->url);
  net::RequirePostgresUrl(address->url, "--source");
  return address;
}

}  // namespace meltrun::cli
