#include "cli/pipeline_options.h"

#include <re2/re2.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/route_options.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using namespace ingest;

bool ReadsColumn(const Route& route, std::string_view name) {
  // A key that the table knows by itself is not known here.
  const bool has_unknown_key =
      route.decode.key.empty() && !route.tiles && route.decode.write_mode != WriteMode::kAppend;
  return has_unknown_key || Selection(route.decode.selection).Reads(name) ||
         FindNamed(route.decode.key, name) != route.decode.key.end();
}

constexpr std::array kFileOptions = {"--encoding", "--header", "--on-replaced"};

FileFormat FileFormatOf(const Arguments& arguments, std::vector<Route> routes) {
  using Kind = FileFormat::Kind;
  const InputFormat format = FormatIn(arguments);
  arguments.Parsed("--encoding", [](const std::string& name) {
    RequireEncoding(name);
    return true;
  });
  // In meltrun.toml, one may well write true or false.
  const std::string header = arguments.Text("--header");
  CsvOptions csv{.delimiter = DelimiterIn(arguments), .has_decimal_commas = arguments.Flag("--decimal-comma")};
  if (header == "true" || header == "false") {
    csv.header = header == "true" ? HeaderRow::kYes : HeaderRow::kNo;
  } else {
    csv.header = arguments.Choice<HeaderRow>(
        "--header", {{"auto", HeaderRow::kAuto}, {"yes", HeaderRow::kYes}, {"no", HeaderRow::kNo}});
  }
  for (const Route& route : routes) {
    if (route.decode.declared.row.fields.size() > csv.declared_names.size())
      csv.declared_names = route.decode.declared.row.ChildNames();
  }
  if (csv.header == HeaderRow::kNo && csv.declared_names.empty()) {
    throw Error::Usage("without a header row, the columns have no names",
                       "Name them all in order, like --schema \"id long, name string\".");
  }
  return {.kind = format == InputFormat::kCsv       ? Kind::kCsv
                  : format == InputFormat::kParquet ? Kind::kParquet
                  : format == InputFormat::kRaw     ? Kind::kRaw
                  : format == InputFormat::kAuto    ? Kind::kByName
                                                    : Kind::kLines,
          .encoding = arguments.Text("--encoding"),
          .csv = std::move(csv),
          .wants_column = [routes = std::move(routes)](std::string_view name) {
            return std::ranges::any_of(routes, [&](const Route& route) { return ReadsColumn(route, name); });
          }};
}

FileSource::Options FilesOf(const Session& session, const Arguments& arguments, std::vector<std::string> paths,
                            std::vector<Route> routes) {
  return {.paths = std::move(paths),
          .pipe_name = arguments.Text("--name"),
          .warehouse = storage::IsOnS3(session.warehouse()) ? session.warehouse() : session.local_warehouse().native(),
          .notify = PrintNotice,
          .format = FileFormatOf(arguments, std::move(routes)),
          .appends_replaced = arguments.Choice<bool>("--on-replaced", {{"stop", false}, {"append", true}})};
}

// A name like shop.orders is a table's, unless there is such a file.
PipelineDefinition::Backfill BackfillOf(const Session& session, const Arguments& arguments, const Route& route) {
  if (!arguments.Has("--backfill")) return {};
  const std::string first = arguments.All("--backfill").front();
  if (arguments.All("--backfill").size() == 1 && !first.contains('/') && !std::filesystem::exists(first))
    return At(arguments.LabelOf("--backfill"), [&] { return catalog::TableName::Parse(first); });
  if (!arguments.Has("--start-from"))
    throw Error::Usage("files do not say where in the topic they end", "Say so with --start-from, like offsets:FILE.");
  return FilesOf(session, arguments, arguments.All("--backfill"), {route});
}

// It has to stay the same from run to run, and to differ between streams even if they are given no names.
std::string OwnerOf(const PipelineArguments& given, const Arguments& arguments, const Route& route) {
  if (given.routes.size() > 1 && arguments.Text("--name") != given.own.Text("--name")) return arguments.Text("--name");
  std::string owner = arguments.Text("--name");
  if (const auto kafka = KafkaAddressIn(given); kafka && owner.empty())
    owner = fmt::format("{}{}", fmt::join(kafka->topics, ","), kafka->topic_pattern);
  if (owner.empty())
    owner = fmt::to_string(fmt::join(arguments.All("SOURCE") | std::views::transform([](const std::string& path) {
                                       return std::filesystem::path(path).lexically_normal().native();
                                     }),
                                     ","));
  for (const std::string& topic : route.topics) owner += " " + topic;
  for (const auto& [name, value] : route.headers) owner += fmt::format(" {}={}", name, value);
  return owner;
}

// A table has one position in a stream for each owner, so two routes cannot both bring it that stream.
void RequireApart(const Route& a, const Route& b) {
  if (a.table.text() != b.table.text() || a.owner != b.owner) return;
  const auto is_apart = [](const Route& one, const Route& other) {
    return !one.topics.empty() && std::ranges::none_of(one.topics, [&](const std::string& topic) {
      return topic.find_first_of("*?[") != std::string::npos || other.TakesTopic(topic);
    });
  };
  if (is_apart(a, b) || is_apart(b, a)) return;
  throw Error::Usage(
      fmt::format("two routes may bring the same topic to {}", a.table.text()),
      "Give each a topic of its own, or make one route of them. With partial_updates, give each a name.");
}

constexpr std::array kPostgresOptions = {"--include", "--exclude", "--slot", "--publication"};

// The database says what its rows are, and a mirror has them all.
void RequireSuitedToPostgres(const Arguments& arguments) {
  constexpr std::array kShared = {"SOURCE",           "--table",     "--follow",      "--name",   "--schema",
                                  "--deletes",        "--freshness", "--commit-rows", "--select", "--partition-by",
                                  "--format-version", "--property",  "--owner"};
  const Properties defaults = {{"--write-mode", "auto"},
                               {"--input-format", "auto"},
                               {"--schema-changes", "evolve"},
                               {"--on-error", "stop"},
                               {"--on-gap", "stop"}};
  for (const Option& option : PipelineOptionList()) {
    const std::string& name = option.name;
    const bool is_default = defaults.contains(name) && arguments.Text(name) == defaults.at(name);
    if (arguments.Has(name) && !is_default && !std::ranges::contains(kShared, name) &&
        !std::ranges::contains(kPostgresOptions, name))
      throw Error::Usage(arguments.LabelOf(name) + " is not for a postgres:// source",
                         "Its tables are mirrored with their own keys and all their rows.");
  }
}

postgres::Scope TakeScope(const Arguments& arguments, Route& route) {
  RequireSuitedToPostgres(arguments);
  if (route.table.text().contains("{topic}"))
    throw Error::Usage("a database has no {topic}", "Use {schema} and {table}.");
  route.write.owns_schema = true;
  return {route.table, NamesIn(arguments.All("--include")), NamesIn(arguments.All("--exclude")),
          std::exchange(route.decode.selection, {}).columns, std::exchange(route.decode.declared, {}).row};
}

void RequireSuitedToSource(const Arguments& arguments, const Route& route, bool is_kafka) {
  for (const char* option : kPostgresOptions) {
    if (arguments.Has(option)) throw Error::Usage(arguments.LabelOf(option) + " is only for a postgres:// source");
  }
  const InputFormat format = route.decode.format;
  if (is_kafka) {
    for (const char* option : kFileOptions) {
      if (arguments.Has(option) && !arguments.Has("--backfill"))
        throw Error::Usage(arguments.LabelOf(option) + " is only for files");
    }
    if (format == InputFormat::kParquet) throw Error::Usage("Parquet is a format of files, and not of messages");
    if (format == InputFormat::kCsv && !arguments.Has("--schema"))
      throw Error::Usage("messages in CSV have no header row",
                         "Name all their columns in order, like --schema \"id long, name string\".");
    return;
  }
  for (const char* option :
       {"--kafka", "--topic-pattern", "--start-from", "--on-gap", "--backfill", "--schema-registry", "--schema-file"}) {
    if (arguments.Has(option)) throw Error::Usage(arguments.LabelOf(option) + " is only for a kafka:// source");
  }
  if (format == InputFormat::kProtobuf) throw Error::Usage("Protobuf is read only from a kafka:// source");
  if ((!route.topics.empty() || !route.headers.empty()) && !route.decode.with_keys)
    throw Error::Usage("the records of files have no topic and no headers",
                       "For dumped Kafka records, add --with-keys. To choose rows by their values, use --where.");
}

}  // namespace

std::vector<Option> PipelineOptionList() {
  return {
      {"SOURCE", "",
       "Files, folders, s3://prefixes, - for standard input, kafka://host:9092/topic[,topic] or "
       "postgres://host/database",
       Option::kOneOrMore},
      {"--table", "NAME", "namespace.table, created if absent; may hold {topic}, {schema} and {table}",
       Option::kRequired},
      {"--follow", "", "Wait for more records until stopped, and keep the table optimized and clean"},
      {"--key", "COLUMNS", "The primary key (default: the table's, or that of the messages)", Option::kRepeated},
      {"--name", "NAME", "The pipeline's name (default: the table's)"},
      {"--owner", "NAME", "A label for its cost, like a team's name"},
      {"--write-mode", "MODE", "auto (default), append, upsert, or overwrite the table's rows with this run's input"},
      {"--merge-sources", "", "Let several source tables feed one table, as shards or partitions do"},
      {"--unavailable-value", "TEXT", "Debezium's placeholder for an unchanged value, if it is not the default one"},
      {"--input-format", "FORMAT",
       "auto (default), debezium, canal, maxwell, json, csv, avro, protobuf, parquet or raw"},
      {"--with-keys", "", R"(Each line is a Kafka record: {"key": ..., "value": ...})"},
      {"--delimiter", "CHARACTER", "Of CSV (default: as the header row has it, or a comma)"},
      {"--decimal-comma", "", "Numbers in CSV are written like 1234,5 or 1.234,5"},
      {"--header", "CHOICE", "Whether CSV has a header row: auto (default), yes, or no to take the names of --schema"},
      {"--encoding", "NAME", "Of text files, like windows-1252 (default: UTF-8, or what a byte-order mark says)"},
      {"--on-replaced", "POLICY", "If a file was edited and the table has no key: stop (default) or append"},
      {"--schema", "COLUMNS", "Types for some columns, like \"id long, price decimal(10,2), at timestamp millis\""},
      {"--schema-changes", "POLICY", "On a new or wider column: evolve (default), stop or ignore"},
      {"--deletes", "KIND", "position (default: fast to read) or equality (needs no key index)"},
      {"--partial-updates", "", "Write only this stream's own columns of each row"},
      {"--freshness", "DURATION", "Commit a record at the latest after this long (default: 10s)"},
      {"--commit-rows", "N", "Commit after this many records"},
      {"--on-error", "POLICY", "On a bad record: stop (default), or reject it to TABLE_rejects"},
      {"--max-rejects", "N", "Stop once a run has rejected this many for a table"},
      {"--topic", "NAME", "Take only records of these topics, like shop.*", Option::kRepeated},
      {"--headers", "NAME=VALUE", "Take only records with this header; may be repeated", Option::kRepeated},
      {"--where", "CONDITION", "Take only rows like \"country <> 'XX'\""},
      {"--select", "COLUMNS", "Take only these columns, and the key", Option::kRepeated},
      {"--sample", "NAME=VALUE", "Take a share of the rows: rate=0.1, and by=COLUMNS", Option::kRepeated},
      {"--tiles", "NAME=VALUE", "Sum rows up: time=COLUMN, every=1m, by=COLUMNS, aggregates=\"count, sum(c)\"",
       Option::kRepeated},
      {"--partition-by", "FIELDS", "For a new table, like \"day(ts), bucket(16, id)\""},
      {"--format-version", "N", "For a new table: 3 (default) or 2"},
      {"--property", "NAME=VALUE", "A property for a new table; may be repeated", Option::kRepeated},
      {"--kafka", "NAME=VALUE", "A setting of librdkafka; may be repeated", Option::kRepeated},
      {"--topic-pattern", "REGEX", "Also read the topics whose whole names match"},
      {"--start-from", "PLACE",
       "Without a stored position: earliest (default), latest, TIME, group:NAME or offsets:FILE"},
      {"--on-gap", "POLICY", "If the topic no longer has the stored position: stop (default) or skip"},
      {"--backfill", "SOURCE", "A table or files to read before the topic", Option::kRepeated},
      {"--include", "TABLES", "Mirror only these tables of PostgreSQL, like orders,sales.*", Option::kRepeated},
      {"--exclude", "TABLES", "Do not mirror these", Option::kRepeated},
      {"--slot", "NAME", "The replication slot, created if absent (default: named after the pipeline)"},
      {"--publication", "NAME", "Used as it is if it exists (default: one that is named like the slot)"},
      {"--schema-registry", "URL", "For messages in Confluent's framing"},
      {"--schema-registry-property", "NAME=VALUE", "basic.auth.user.info, bearer.auth.token or ssl.ca.location",
       Option::kRepeated},
      {"--schema-file", "PATH", "An .avsc or .proto file in place of a registry"},
      {"--framing", "KIND", "With a schema file: confluent (default) or none"},
      {"--message-type", "NAME", "Without framing, which Protobuf message (default: the first)"},
  };
}

bool IsPipelineWide(const Option& option) {
  constexpr std::array kNames = {"SOURCE",      "--follow",        "--freshness",  "--commit-rows",
                                 "--kafka",     "--topic-pattern", "--start-from", "--on-gap",
                                 "--delimiter", "--decimal-comma", "--slot",       "--publication",
                                 "--owner",     "--encoding",      "--header",     "--on-replaced"};
  return std::ranges::contains(kNames, option.name);
}

std::string PipelineNameIn(const PipelineArguments& given) {
  return given.own.Text("--name",
                        given.routes[0].Parsed("--table", TableTemplate::Parse).value_or(TableTemplate()).text());
}

std::optional<KafkaAddress> KafkaAddressIn(const PipelineArguments& given) {
  const std::vector<std::string>& sources = given.own.All("SOURCE");
  if (std::ranges::none_of(sources, KafkaAddress::Is)) return std::nullopt;
  Properties settings = given.own.Pairs("--kafka");
  if (sources.size() > 1)
    throw Error::Usage("a kafka:// source must be the only one",
                       "List its topics with commas. To read files first, use --backfill.");
  return KafkaAddress::Parse(sources[0], given.own.Text("--topic-pattern"), std::move(settings), PipelineNameIn(given));
}

std::optional<postgres::Address> PostgresAddressIn(const PipelineArguments& given) {
  const std::vector<std::string>& sources = given.own.All("SOURCE");
  // Any other form of an address would be taken for a file, and shown with its password.
  const auto is_meant = [](const std::string& text) { return net::IsPostgresUrl(text) || text.contains("password="); };
  if (std::ranges::any_of(sources, KafkaAddress::Is) || std::ranges::none_of(sources, is_meant)) return std::nullopt;
  if (sources.size() > 1)
    throw Error::Usage("a postgres:// source must be the only one", "Name its tables with --include.");
  net::RequirePostgresUrl(sources[0], "the source");
  // The server cuts names at 63 bytes, and a second publication's has a suffix.
  for (const char* option : {"--slot", "--publication"}) {
    const bool is_slot = option == std::string_view("--slot");
    if (!given.own.Has(option) || RE2::FullMatch(given.own.Text(option), is_slot ? "[a-z0-9_]{1,55}" : "[ -~]{1,55}"))
      continue;
    throw Error::Usage(fmt::format("{} takes up to 55 {}", given.own.LabelOf(option),
                                   is_slot ? "small letters, digits and underscores" : "ASCII characters"));
  }
  return postgres::Address{sources[0], given.own.Text("--slot"), given.own.Text("--publication")};
}

PipelineDefinition DefinePipeline(const Session& session, const PipelineArguments& given, bool follows) {
  const Arguments& own = given.own;
  const std::optional<KafkaAddress> kafka = KafkaAddressIn(given);
  const std::optional<postgres::Address> database = PostgresAddressIn(given);
  std::vector<postgres::Scope> scopes;
  PipelineDefinition definition{.name = PipelineNameIn(given),
                                .owner = own.Text("--owner"),
                                .has_start = own.Has("--start-from"),
                                .follows = follows,
                                .is_service = follows,
                                .notify = PrintNotice};
  PipelineOptions& options = definition.options;
  options.freshness = own.Parsed("--freshness", ParseDuration).value_or(options.freshness);
  options.commit_rows = own.Positive("--commit-rows", options.commit_rows);
  for (const Arguments& arguments : given.routes) {
    Route route = RouteOf(arguments, session.environment().clock);
    database ? scopes.push_back(TakeScope(arguments, route))
             : RequireSuitedToSource(arguments, route, kafka.has_value());
    if (follows && route.decode.write_mode == WriteMode::kOverwrite) {
      throw Error::Usage("--write-mode overwrite needs an input that ends",
                         "Run it with meltrun ingest, without --follow.");
    }
    route.write.summary = {{"meltrun.pipeline", definition.name}};
    route.needs_start = kafka && !definition.has_start && !arguments.Has("--backfill");
    if (route.write.is_partial) route.owner = OwnerOf(given, arguments, route);
    for (const Route& other : definition.routes) {
      if (!database) RequireApart(route, other);
    }
    definition.backfills.push_back(BackfillOf(session, arguments, route));
    definition.routes.push_back(std::move(route));
  }
  definition.on_open = [given](const Route& route, const table::Table& table) {
    const auto is_it = [&](const Arguments& one) {
      return TableTemplate::Parse(one.Text("--table")).text() == route.table.text();
    };
    if (route.table.is_fixed()) NoteUnusedOptions(route, table.metadata(), *std::ranges::find_if(given.routes, is_it));
  };

  if (database) {
    definition.source = postgres::Mirror::Options{*database,
                                                  session.local_warehouse().empty()
                                                      ? session.warehouse()
                                                      : std::filesystem::absolute(session.local_warehouse()).native(),
                                                  scopes, PrintNotice};
  } else if (kafka) {
    own.Parsed("--start-from", [](const std::string& place) { return RequirePlace(place), true; });
    definition.source =
        KafkaSource::Options{.address = *kafka,
                             .starts = {own.Text("--start-from", "earliest"),
                                        own.Choice<bool>("--on-gap", {{"stop", false}, {"skip", true}}), PrintNotice},
                             .freshness = options.freshness,
                             .reads_headers = std::ranges::any_of(definition.routes, &Route::reads_headers)};
  } else {
    FileSource::Options files = FilesOf(session, own, own.All("SOURCE"), definition.routes);
    files.list_interval = std::max(options.freshness / 2, Millis(100));
    definition.source = std::move(files);
  }
  return definition;
}

}  // namespace meltrun::cli
