#include "connectors/records/record_options.h"

#include <re2/re2.h>

#include "base/text.h"
#include "base/units.h"
#include "decode/schemas.h"

namespace meltrun::ingest {
namespace {

std::shared_ptr<Schemas> SchemasIn(const Arguments& arguments, Clock& clock) {
  Schemas::Options options{
      .format = FormatIn(arguments),
      .registry = arguments.Text("--schema-registry"),
      .registry_properties = arguments.Pairs("--schema-registry-property", {"basic.auth.user.info", "bearer.auth.token",
                                                                            "ssl.ca.location", "max.retries"}),
      .file = arguments.Text("--schema-file"),
      .message_type = arguments.Text("--message-type"),
      .is_framed = arguments.Choice<bool>("--framing", {{"confluent", true}, {"none", false}})};
  if (!options.registry.empty() && !options.file.empty())
    throw Error::Usage("--schema-registry and --schema-file do not go together", "Give one of them.");
  if (!options.is_framed && options.file.empty()) throw Error::Usage("--framing none needs --schema-file");
  if (options.is_framed && !options.message_type.empty())
    throw Error::Usage("--message-type goes with --framing none", "Confluent's framing names the type itself.");
  if (!options.registry.empty() && !options.registry.starts_with("http://") &&
      !options.registry.starts_with("https://"))
    throw Error::Usage(arguments.LabelOf("--schema-registry") + " is not an http:// or https:// address");
  return std::make_shared<Schemas>(std::move(options), clock);
}

std::shared_ptr<const Placeholder> PlaceholderIn(const Arguments& arguments) {
  const auto parse = [](const std::string& text) { return std::make_shared<const Placeholder>(text); };
  return arguments.Parsed("--unavailable-value", parse).value_or(Placeholder::Default());
}

std::vector<std::string> TimeColumnsIn(const std::string& partition_by) {
  static const RE2 kTimeTransform(R"((?i)(?:year|month|day|hour)s?\s*\(\s*(.*?)\s*\))");
  std::vector<std::string> names;
  for (const std::string& term : SplitList(partition_by)) {
    if (std::string name; RE2::FullMatch(term, kTimeTransform, &name)) names.emplace_back(Unquoted(name));
  }
  return names;
}

void RefuseTogether(const Arguments& arguments, const RecordRoute& route) {
  const bool appends = route.decode.write_mode == WriteMode::kAppend;
  if (appends && (arguments.Has("--key") || route.write.is_partial))
    throw Error::Usage(
        fmt::format("{} has no use with --write-mode append", route.write.is_partial ? "--partial-updates" : "--key"),
        "Leave out one of the two.");
  if (appends && arguments.Has("--version-column"))
    throw Error::Usage("--version-column has no use with --write-mode append", "Leave out one of the two.");
  if (route.write.is_partial && route.write.merge.keeps_old_rows())
    throw Error::Usage(fmt::format("--write-mode {} needs whole rows, and --partial-updates writes parts of them",
                                   arguments.Text("--write-mode")),
                       "Leave out one of the two.");
  for (const char* option : {"--key", "--select", "--partial-updates", "--version-column"}) {
    if (route.transforms.tiles && arguments.Has(option))
      throw Error::Usage(fmt::format("{} has no use with --tiles", option), "Leave out one of the two.");
  }
  if (route.overwrites) {
    if (!route.table.is_fixed())
      throw Error::Usage("--write-mode overwrite replaces the rows of one table", "Name it without braces in --table.");
    for (const char* option : {"--partial-updates", "--backfill", "--commit-rows"}) {
      if (arguments.Has(option))
        throw Error::Usage(fmt::format("{} has no use with --write-mode overwrite", option),
                           "Leave out one of the two.");
    }
  }
  if (!route.rejects && arguments.Has("--max-rejects")) throw Error::Usage("--max-rejects needs --on-error reject");
}

// A table has one position in a stream for each owner, so two routes cannot both bring it that stream.
void RequireApart(const RecordRoute& a, const RecordRoute& b) {
  if (a.table.text() != b.table.text() || a.owner != b.owner) return;
  const auto is_apart = [](const RecordRoute& one, const RecordRoute& other) {
    return !one.topics.empty() && std::ranges::none_of(one.topics, [&](const std::string& topic) {
      return topic.find_first_of("*?[") != std::string::npos || other.TakesTopic(topic);
    });
  };
  if (is_apart(a, b) || is_apart(b, a)) return;
  throw Error::Usage(
      fmt::format("two routes may bring the same topic to {}", a.table.text()),
      "Give each a topic of its own, or make one route of them. With partial_updates, give each a name.");
}

DecodeOptions DecodeOptionsIn(const Arguments& arguments, const TransformOptions& transforms, Clock& clock) {
  DecodeOptions options{
      .format = FormatIn(arguments),
      .with_keys = arguments.Flag("--with-keys"),
      .write_mode = arguments.Choice<WriteMode>("--write-mode", {{"auto", WriteMode::kAuto},
                                                                 {"append", WriteMode::kAppend},
                                                                 {"upsert", WriteMode::kUpsert},
                                                                 {"overwrite", WriteMode::kOverwrite},
                                                                 {"soft-delete", WriteMode::kUpsert},
                                                                 {"history", WriteMode::kUpsert}}),
      .key = arguments.ColumnNames("--key"),
      .declared = arguments.Parsed("--schema", Columns::Declared).value_or(Columns()),
      .schema_changes = arguments.Choice<SchemaChanges>(
          "--schema-changes",
          {{"evolve", SchemaChanges::kEvolve}, {"stop", SchemaChanges::kStop}, {"ignore", SchemaChanges::kIgnore}}),
      .transforms = transforms,
      .delimiter = arguments.Has("--delimiter") ? DelimiterIn(arguments) : ',',
      .has_decimal_commas = arguments.Flag("--decimal-comma"),
      .schemas = SchemasIn(arguments, clock),
      .merges_sources = arguments.Flag("--merge-sources"),
      .placeholder = PlaceholderIn(arguments),
      .time_columns = TimeColumnsIn(arguments.Text("--partition-by"))};
  if (!transforms.merge.version_column.empty()) options.time_columns.push_back(transforms.merge.version_column);
  if (transforms.tiles) options.time_columns.push_back(transforms.tiles->time);
  return options;
}

// The owner of a route's columns has to stay the same from run to run, and to differ between streams even if they are
// given no names.
std::string OwnerOf(const PipelineArguments& given, const RecordRoute& route, const std::string& source_name) {
  std::string name = given.routes[route.index].Text("--name");
  if (given.routes.size() > 1 && name != given.own.Text("--name")) return name;
  std::string owner = name.empty() ? source_name : name;
  for (const std::string& topic : route.topics) owner += " " + topic;
  for (const auto& [header, value] : route.headers) owner += fmt::format(" {}={}", header, value);
  return owner;
}

}  // namespace

std::vector<Option> RecordOptions() {
  return {
      {"--key", "COLUMNS", "The primary key (default: the table's, or that of the messages)", Option::kRepeated},
      {"--merge-sources", "", "Let several source tables feed one table, as shards or partitions do"},
      {"--unavailable-value", "TEXT", "Debezium's placeholder for an unchanged value, if it is not the default one"},
      Option{"--input-format", "FORMAT", "auto, debezium, canal, maxwell, json, csv, avro, protobuf, parquet or raw"}
          .WithDefault("auto"),
      {"--with-keys", "", R"(Each line is a Kafka record: {"key": ..., "value": ...})"},
      Option{"--delimiter", "CHARACTER", "Of CSV (default: as the header row has it, or a comma)"}.PipelineWide(),
      Option{"--decimal-comma", "", "Numbers in CSV are written like 1234,5 or 1.234,5"}.PipelineWide(),
      Option{"--schema-changes", "POLICY", "On a new or wider column: evolve, stop or ignore"}.WithDefault("evolve"),
      {"--partial-updates", "", "Write only this stream's own columns of each row"},
      Option{"--on-error", "POLICY", "On a bad record: stop, or reject it to TABLE_rejects"}.WithDefault("stop"),
      {"--max-rejects", "N", "Stop once a run has rejected this many for a table"},
      {"--topic", "NAME", "Take only records of these topics, like shop.*", Option::kRepeated},
      {"--headers", "NAME=VALUE", "Take only records with this header; may be repeated", Option::kRepeated},
      {"--tiles", "NAME=VALUE", "Sum rows up: time=COLUMN, every=1m, by=COLUMNS, aggregates=\"count, sum(c)\"",
       Option::kRepeated},
  };
}

std::vector<RecordRoute> RecordRoutesIn(const PipelineArguments& given, PipelineDefinition& pipeline, Clock& clock,
                                        const std::string& source_name) {
  std::vector<RecordRoute> routes;
  for (auto&& [arguments, common] : std::views::zip(given.routes, pipeline.routes)) {
    RecordRoute route{common, routes.size(), NamesIn(arguments.All("--topic")), arguments.Pairs("--headers"),
                      DecodeOptionsIn(arguments, common.transforms, clock)};
    route.decode.notify = pipeline.notify;
    route.overwrites = route.decode.write_mode == WriteMode::kOverwrite;
    route.write.is_partial = arguments.Flag("--partial-updates");
    route.rejects = arguments.Choice<bool>("--on-error", {{"stop", false}, {"reject", true}});
    route.rejects_max = arguments.Parsed("--max-rejects", ParseInteger).value_or(INT64_MAX);
    RefuseTogether(arguments, route);
    if (pipeline.follows && route.overwrites) {
      throw Error::Usage("--write-mode overwrite needs an input that ends",
                         "Run it with meltrun ingest, without --follow.");
    }
    if (route.write.is_partial) route.owner = OwnerOf(given, route, source_name);
    for (const RecordRoute& other : routes) RequireApart(route, other);
    common = routes.emplace_back(std::move(route));
  }
  return routes;
}

InputFormat FormatIn(const Arguments& arguments) {
  using enum InputFormat;
  return arguments.Choice<InputFormat>("--input-format", {{"auto", kAuto},
                                                          {"debezium", kDebezium},
                                                          {"canal", kCanal},
                                                          {"maxwell", kMaxwell},
                                                          {"json", kJson},
                                                          {"csv", kCsv},
                                                          {"avro", kAvro},
                                                          {"protobuf", kProtobuf},
                                                          {"parquet", kParquet},
                                                          {"raw", kRaw}});
}

char DelimiterIn(const Arguments& arguments) {
  const std::string text = arguments.Text("--delimiter");
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() > 1 || text == "\"" || text == "\n")
    throw Error::Usage(arguments.LabelOf("--delimiter") + " takes one character, or tab");
  return text.empty() ? '\0' : text[0];
}

}  // namespace meltrun::ingest
