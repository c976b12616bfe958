#include "connectors/registry.h"

#include "connectors/files/file_connector.h"
#include "connectors/kafka/kafka_connector.h"
#include "connectors/postgres/postgres_connector.h"
#include "connectors/postgres/source_table_reader.h"

namespace meltrun::ingest {
namespace {

// A source is of the first kind that recognises it. The last recognises any.
const std::vector<ConnectorKind>& Kinds() {
  static const std::vector kKinds = {KafkaConnectorKind(), postgres::PostgresConnectorKind(), FileConnectorKind()};
  return kKinds;
}

const ConnectorKind& KindOf(const Arguments& pipeline) {
  return *std::ranges::find_if(
      Kinds(), [&](const ConnectorKind& kind) { return std::ranges::any_of(pipeline.All("SOURCE"), kind.recognizes); });
}

}  // namespace

std::vector<Option> SourceOptions() {
  std::vector<Option> options;
  for (const ConnectorKind& kind : Kinds() | std::views::reverse) {
    for (const Option& option : kind.options) {
      const auto known = std::ranges::find(options, option.name, &Option::name);
      (known == options.end() ? options.emplace_back(option) : *known).sources.push_back(kind.label);
    }
  }
  return options;
}

std::vector<Option> SourceCommandOptions() {
  return {std::from_range, Kinds() | std::views::transform(&ConnectorKind::command_options) | std::views::join};
}

void RequireOptionsSuitSource(const PipelineArguments& given) {
  const std::string& label = KindOf(given.own).label;
  for (const Option& option : SourceOptions()) {
    for (const Arguments& route : given.routes) {
      const bool is_default = !option.default_value.empty() && route.Text(option.name) == option.default_value;
      if (!route.Has(option.name) || is_default || std::ranges::contains(option.sources, label)) continue;
      throw Error::Usage(option.sources.size() == 1
                             ? fmt::format("{} is only for {}", route.LabelOf(option.name), option.sources[0])
                             : fmt::format("{} is not for {}", route.LabelOf(option.name), label),
                         "Leave it out.");
    }
  }
}

std::shared_ptr<Connector> ConfigureConnector(const ConnectorSetup& setup, const PipelineArguments& given,
                                              PipelineDefinition& pipeline) {
  return KindOf(given.own).configure(setup, given, pipeline);
}

std::shared_ptr<Connector> RestoreConnector(const std::string& pipeline, const PipelineState& state,
                                            const Arguments* configured, const Arguments* command,
                                            const ConnectorKind::Notify& notify) {
  const auto stored = std::ranges::find(Kinds(), state.source_kind, &ConnectorKind::name);
  if (stored == Kinds().end())
    throw Error(fmt::format("pipeline {} has a kind of source that this meltrun does not know", pipeline),
                "Upgrade meltrun.");
  const ConnectorKind& kind = configured != nullptr && state.source_kind.empty() ? KindOf(*configured) : *stored;
  const bool is_configured = configured != nullptr && &KindOf(*configured) == &kind;
  Arguments given;
  const auto add = [&](const Arguments* from, const std::string& name) {
    given.AddWeaker(name, from != nullptr ? from->All(name) : std::vector<std::string>());
  };
  for (const Option& option : kind.command_options) add(command, option.name);
  for (const Option& option : kind.options) add(is_configured ? configured : nullptr, option.name);
  add(is_configured ? configured : nullptr, "SOURCE");
  return kind.restore(pipeline, state.source, given, notify);
}

std::optional<std::string> WhyNotReplayable(const table::Table& table, const table::Advance& rewound,
                                            std::vector<std::shared_ptr<Connector>> connectors) {
  const std::string stream = StreamOfKey(rewound.source);
  const std::string name = PartitionAt(rewound.from).transform(&TopicPartition::ToString).value_or(stream);
  if (IsVoucherKey(rewound.source)) {
    if (!rewound.to.is_null() || !rewound.source.substr(stream.size()).contains('{')) return std::nullopt;
    return fmt::format("{}, which its pipeline would not read again for this table alone", name);
  }
  // Files can be read again even if the pipeline that read them has been dropped.
  connectors.push_back(RestoreConnector("", PipelineState()));
  if (std::ranges::any_of(connectors, [&](const auto& one) { return one->CanReplay(table, rewound); }))
    return std::nullopt;
  return fmt::format("{}, which cannot give them again", name);
}

void RequireReferenceAddress(const std::string& url, const std::string& option) {
  net::RequirePostgresUrl(url, option);
}

std::unique_ptr<ReferenceTable> OpenReferenceTable(const std::string& url, const table::Table& table,
                                                   const std::string& name) {
  return std::make_unique<postgres::SourceTableReader>(url, table, name);
}

}  // namespace meltrun::ingest
