// The options of a Kafka source, and how they make a KafkaConnector.
#include "connectors/files/file_connector.h"
#include "connectors/kafka/kafka_connector.h"
#include "connectors/records/record_options.h"

namespace meltrun::ingest {
namespace {

KafkaAddress KafkaAddressIn(const Arguments& given, const std::string& pipeline) {
  const std::vector<std::string>& sources = given.All("SOURCE");
  Properties settings = given.Pairs("--kafka");
  if (sources.size() > 1)
    throw Error::Usage("a kafka:// source must be the only one",
                       "List its topics with commas. To read files first, use --backfill.");
  return KafkaAddress::Parse(sources[0], given.Text("--topic-pattern"), std::move(settings), pipeline);
}

void RequireSuitedToMessages(const Arguments& arguments, const RecordRoute& route) {
  for (const Option& option : FileOptions()) {
    if (arguments.Has(option.name) && !arguments.Has("--backfill"))
      throw Error::Usage(arguments.LabelOf(option.name) + " is only for files");
  }
  if (route.decode.format == InputFormat::kParquet)
    throw Error::Usage("Parquet is a format of files, and not of messages");
  if (route.decode.format == InputFormat::kCsv && !arguments.Has("--schema"))
    throw Error::Usage("messages in CSV have no header row",
                       "Name all their columns in order, like --schema \"id long, name string\".");
}

// A name like shop.orders is a table's, unless there is such a file.
KafkaConnector::Backfill BackfillIn(const ConnectorSetup& setup, const Arguments& arguments, const RecordRoute& route) {
  if (!arguments.Has("--backfill")) return {};
  const std::string first = arguments.All("--backfill").front();
  if (arguments.All("--backfill").size() == 1 && !first.contains('/') && !std::filesystem::exists(first))
    return At(arguments.LabelOf("--backfill"), [&] { return catalog::TableName::Parse(first); });
  if (!arguments.Has("--start-from"))
    throw Error::Usage("files do not say where in the topic they end", "Say so with --start-from, like offsets:FILE.");
  return FileSourceOptionsIn(setup, arguments, arguments.All("--backfill"), {route});
}

// Each fetch costs a request, so the brokers wait for as long as the commits and the readers can spare.
Millis FetchWaitFor(const PipelineOptions& options) {
  const auto& [live, commit_on_read] = options.promises;
  const Millis spare =
      std::min({options.freshness / 4, live.value_or(Millis::max()) / 4, commit_on_read.value_or(Millis::max()) / 20});
  return std::clamp(spare, Millis(10), Millis(5'000));
}

std::shared_ptr<Connector> ConfigureKafka(const ConnectorSetup& setup, const PipelineArguments& given,
                                          PipelineDefinition& pipeline) {
  const Arguments& own = given.own;
  const KafkaAddress address = KafkaAddressIn(own, pipeline.name);
  const bool has_start = own.Has("--start-from");
  std::vector<RecordRoute> routes = RecordRoutesIn(
      given, pipeline, setup.clock, fmt::format("{}{}", fmt::join(address.topics, ","), address.topic_pattern));
  std::vector<KafkaConnector::Backfill> backfills;
  for (auto&& [arguments, route] : std::views::zip(given.routes, routes)) {
    RequireSuitedToMessages(arguments, route);
    route.needs_start = !has_start && !arguments.Has("--backfill");
    backfills.push_back(BackfillIn(setup, arguments, route));
  }
  const std::string start = own.Text("--start-from", "earliest");
  At(own.LabelOf("--start-from"), [&] { RequirePlace(start); });
  const KafkaSource::Options options{
      .address = address,
      .starts = {start, own.Choice<bool>("--on-gap", {{"stop", false}, {"skip", true}}), pipeline.notify},
      .fetch_wait = FetchWaitFor(pipeline.options),
      .review_interval = pipeline.options.review_interval(),
      .reads_headers = std::ranges::any_of(routes, &RecordRoute::reads_headers)};
  return std::make_shared<KafkaConnector>(options, std::move(routes), std::move(backfills), has_start);
}

std::shared_ptr<Connector> RestoreKafka(const std::string& pipeline, const Json& stored, const Arguments& given,
                                        const ConnectorKind::Notify& notify) {
  KafkaAddress address = given.Has("SOURCE") ? KafkaAddressIn(given, pipeline)
                                             : KafkaConnector::AddressIn({"kafka", stored}).value_or(KafkaAddress());
  address.settings = Overlaid(address.settings, given.Pairs("--kafka"));
  return std::make_shared<KafkaConnector>(KafkaSource::Options{.address = address, .starts = {.notify = notify}});
}

}  // namespace

ConnectorKind KafkaConnectorKind() {
  const Option settings = Option{"--kafka", "NAME=VALUE", "A setting of librdkafka; may be repeated", Option::kRepeated}
                              .PipelineWide()
                              .Confidential();
  std::vector<Option> options = {
      settings,
      Option{"--topic-pattern", "REGEX", "Also read the topics whose whole names match"}.PipelineWide(),
      Option{"--start-from", "PLACE",
             "Without a stored position: earliest (default), latest, TIME, group:NAME or offsets:FILE"}
          .PipelineWide()
          .TakingPath(Option::Path::kYes, "offsets:"),
      Option{"--on-gap", "POLICY", "If the topic no longer has the stored position: stop or skip"}
          .WithDefault("stop")
          .PipelineWide(),
      Option{"--backfill", "SOURCE", "A table or files to read before the topic", Option::kRepeated}.TakingPath(
          Option::Path::kOrTableName),
      {"--schema-registry", "URL", "For messages in Confluent's framing"},
      Option{"--schema-registry-property", "NAME=VALUE", "basic.auth.user.info, bearer.auth.token or ssl.ca.location",
             Option::kRepeated}
          .Confidential(),
      Option{"--schema-file", "PATH", "An .avsc or .proto file in place of a registry"}.TakingPath(),
      Option{"--framing", "KIND", "With a schema file: confluent or none"}.WithDefault("confluent"),
      {"--message-type", "NAME", "Without framing, which Protobuf message (default: the first)"},
  };
  options.append_range(FileConnectorKind().options);  // A backfill may read files.
  return {"kafka", "a kafka:// source", KafkaAddress::Is, std::move(options), {settings}, ConfigureKafka, RestoreKafka};
}

}  // namespace meltrun::ingest
