#include "cli/pipeline_options.h"

#include <absl/strings/numbers.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/properties.h"
#include "cli/terminal.h"
#include "connectors/registry.h"
#include "decode/columns.h"
#include "transform/metadata_columns.h"

namespace meltrun::cli {
namespace {

using namespace ingest;

table::NewTable NewTableOf(const Arguments& arguments) {
  table::NewTable table{.format_version = arguments.Choice<int>("--format-version", {{"3", 3}, {"2", 2}}),
                        .partition_by = arguments.Text("--partition-by"),
                        .properties = arguments.Pairs("--property")};
  if (table.properties.contains("format-version"))
    throw Error::Usage("format-version is not a property", "Use --format-version.");
  At(arguments.LabelOf("--property"), [&] { RequireValidProperties(table.properties); });
  return table;
}

std::optional<Tiles::Options> TilesIn(const Arguments& arguments) {
  if (!arguments.Has("--tiles")) return std::nullopt;
  const Properties parts = arguments.Pairs("--tiles", {"time", "every", "by", "aggregates"});
  return At(arguments.LabelOf("--tiles"), [&] {
    if (!parts.contains("time") || !parts.contains("every"))
      throw Error::Usage("it needs time and every", "Write it like --tiles time=ts --tiles every=1m.");
    Tiles::Options tiles{parts.at("time"), ParseDuration(parts.at("every")), NamesIn({TextProperty(parts, "by")})};
    if (tiles.every <= Millis(0) || tiles.every > std::chrono::years(100))
      throw Error::Usage("every must be from 1ms to a century");
    for (const std::string& text : SplitList(TextProperty(parts, "aggregates", "count")))
      tiles.aggregates.push_back(Tiles::Aggregate::Parse(text));
    return tiles;
  });
}

std::vector<std::string> MetadataColumnsIn(const Arguments& arguments) {
  const std::vector<std::string> known(kMetadataColumns.begin(), kMetadataColumns.end());
  std::vector<std::string> names = arguments.ColumnNames("--metadata-columns");
  for (const std::string& name : names) {
    if (!std::ranges::contains(known, name))
      throw Error::Usage(
          fmt::format("{}: there is no metadata column {}", arguments.LabelOf("--metadata-columns"), name),
          SuggestAmong(name, known, "metadata columns"));
  }
  return names;
}

PrivacyRules PrivacyRulesIn(const Arguments& arguments) {
  std::vector<PrivacyRules::Rule> rules;
  for (const std::string& pattern : arguments.ColumnNames("--drop"))
    rules.push_back({pattern, PrivacyRules::Action::kDrop});
  for (const std::string& list : arguments.All("--mask")) {
    for (const std::string& text : list.empty() ? std::vector{list} : SplitList(list))
      rules.push_back(At(arguments.LabelOf("--mask"), [&] { return PrivacyRules::Rule::OfMask(text); }));
  }
  return {std::move(rules), arguments.Text("--mask-key", FirstVariable({"MELTRUN_MASK_KEY"}))};
}

// meltrun.toml has the entries of a table in no order, so each column is put after those that it reads.
std::vector<ComputedColumn> ComputedColumnsIn(const Arguments& arguments) {
  std::vector<ComputedColumn> given;
  for (const std::string& text : arguments.All("--compute")) {
    const ComputedColumn column = At(arguments.LabelOf("--compute"), [&] { return ComputedColumn::Parse(text); });
    // A route's own expression comes after the pipeline's, and takes its place.
    if (const auto earlier = FindNamed(given, column.name, &ComputedColumn::name); earlier != given.end())
      given.erase(earlier);
    given.push_back(column);
  }
  std::vector<ComputedColumn> ordered;
  while (!given.empty()) {
    const auto is_ready = [&](const ComputedColumn& column) {
      return std::ranges::all_of(TopLevelNames(column.reads), [&](const std::string& name) {
        return absl::EqualsIgnoreCase(name, column.name) ||
               FindNamed(given, name, &ComputedColumn::name) == given.end();
      });
    };
    const auto next = std::ranges::find_if(given, is_ready);
    if (next == given.end())
      throw Error::Usage(fmt::format("{}: column {} is computed from others that are computed from it",
                                     arguments.LabelOf("--compute"), given[0].name),
                         "Give one of them a new name.");
    ordered.push_back(*next);
    given.erase(next);
  }
  return ordered;
}

table::MergeRule MergeRuleIn(const Arguments& arguments, const TransformOptions& transforms) {
  using enum table::MergeRule::Mode;
  const std::string mode = arguments.Text("--write-mode");
  table::MergeRule rule{.mode = mode == "history"       ? kHistory
                                : mode == "soft-delete" ? kSoftDelete
                                                        : kUpsert,
                        .version_column = std::string(Unquoted(arguments.Text("--version-column"))),
                        .metadata_columns = transforms.metadata_columns};
  for (const ComputedColumn& column : transforms.computed) {
    if (transforms.DependsOnMetadata({column.name})) rule.metadata_columns.push_back(column.name);
  }
  if (arguments.Has("--version-column") && rule.version_column.empty())
    throw Error::Usage(arguments.LabelOf("--version-column") + " names no column");
  if (arguments.Has("--version-column") &&
      transforms.privacy.ActionFor(rule.version_column) != PrivacyRules::Action::kKeep)
    throw Error::Usage(fmt::format("the version column {} cannot be dropped or masked", rule.version_column),
                       "Later changes are compared with its stored values.");
  return rule;
}

TransformOptions TransformsIn(const Arguments& arguments) {
  const Properties sample = arguments.Pairs("--sample", {"rate", "by"});
  TransformOptions transforms{
      .select = arguments.ColumnNames("--select"),
      .where = arguments.Text("--where"),
      .is_sampled = arguments.Has("--sample"),
      .sample_rate = At(arguments.LabelOf("--sample"), [&] { return ParseRate(TextProperty(sample, "rate", "1")); }),
      .sample_by = NamesIn({TextProperty(sample, "by")}),
      .tiles = TilesIn(arguments),
      .computed = ComputedColumnsIn(arguments),
      .metadata_columns = MetadataColumnsIn(arguments),
      .privacy = PrivacyRulesIn(arguments)};
  transforms.merge = MergeRuleIn(arguments, transforms);
  At(arguments.LabelOf("--where"), [&] { return transforms.FilterColumns(); });
  if (transforms.tiles) transforms.select = transforms.tiles->Inputs();
  return transforms;
}

// See StoredRoute::options. One SOURCE shows its kind, and the table's positions name its files.
Json StorableOptions(const Arguments& arguments) {
  Json options = Json::object();
  for (const Option& option : PipelineOptionList()) {
    if (!arguments.Has(option.name) || option.name == "--property") continue;
    std::vector<std::string> values = arguments.All(option.name);
    if (option.name == "SOURCE") values = {values[0].contains("://") ? values[0] : "-"};
    bool is_confidential = option.is_confidential;
    for (std::string& value : values) {
      is_confidential |= value.contains("://") && value.contains('@');
      if (std::error_code error; option.path != Option::Path::kNo && std::filesystem::exists(value, error))
        value = std::filesystem::absolute(value);
    }
    options[option.name] = is_confidential ? Json() : Json(values);
  }
  return options;
}

Route RouteIn(const Arguments& arguments, const std::string& pipeline) {
  using enum table::DeleteMode;
  const TransformOptions transforms = TransformsIn(arguments);
  return {.table = arguments.Parsed("--table", TableTemplate::Parse).value_or(TableTemplate()),
          .transforms = transforms,
          .write = {.deletes = arguments.Choice<table::DeleteMode>("--deletes",
                                                                   {{"position", kPosition}, {"equality", kEquality}}),
                    .new_table = NewTableOf(arguments),
                    .summary = {{"meltrun.pipeline", pipeline}},
                    .merge = transforms.merge},
          .options = StorableOptions(arguments)};
}

// The same command is run again and again, so options for a new table get a notice only where the table differs.
void NoteUnusedOptions(const Route& route, const iceberg::TableMetadata& table, const Arguments& arguments) {
  const table::NewTable& wanted = route.write.new_table;
  const auto note = [](const std::string& option, const std::string& actual) {
    PrintNotice(fmt::format("{} applies only to a new table, and this one {}", option, actual));
  };
  if (arguments.Has("--format-version") && wanted.format_version != table.format_version) {
    note("--format-version", fmt::format("has version {}", table.format_version));
  }
  const iceberg::Type& row = table.schema().row;
  const std::string partitioning = ToString(table.spec(), row);
  if (arguments.Has("--partition-by") &&
      ToString(iceberg::ParsePartitionSpec(wanted.partition_by, row), row) != partitioning) {
    note("--partition-by", (partitioning.empty() ? "is not partitioned" : "is partitioned by " + partitioning) +
                               "; to change that: meltrun table set TABLE partition-by=...");
  }
  if (arguments.Text("--write-mode") == "append" && !table.schema().identifier_ids.empty()) {
    PrintNotice("the table has a key, and appending may leave several rows with the same one");
  }
  for (const auto& [name, value] : wanted.properties) {
    if (table.Property(name) != value) note("--property", "has another value of " + name);
  }
}

std::optional<Millis> PromiseIn(const Arguments& arguments, const std::string& name, Millis usual) {
  if (arguments.Text(name) == "off") return std::nullopt;
  return arguments.Parsed(name, ParseDuration).value_or(usual);
}

double ParseBudget(const std::string& text) {
  if (double usd = 0; absl::SimpleAtod(text, &usd) && usd > 0 && usd < 1e12) return usd;
  throw Error::Usage(fmt::format("\"{}\" is not a budget", text),
                     "Write US dollars a month as a plain number, like 20.");
}

// Commits cost money on an object store. A source that cannot replay would lose whatever waits, so it keeps the short
// default, and no budget lengthens that.
void ChooseFreshness(const Session& session, const Arguments& own, PipelineDefinition& pipeline) {
  const bool can_wait = pipeline.connector->can_restart();
  Millis& freshness = pipeline.options.freshness;
  const std::optional<Millis> longest = own.Parsed("--freshness-max", ParseDuration);
  if (!own.Has("--freshness") && can_wait && session.local_warehouse().empty())
    freshness = std::min<Millis>(std::chrono::minutes(5), longest.value_or(Millis::max()));
  if (longest && *longest < freshness)
    throw Error::Usage(
        fmt::format("{} is shorter than the freshness, {}", own.LabelOf("--freshness-max"), FormatDuration(freshness)),
        "It limits how far a budget may lengthen the freshness.");
  pipeline.freshness_max = can_wait ? longest.value_or(std::chrono::hours(1)) : freshness;
}

}  // namespace

std::vector<Option> PipelineOptionList() {
  std::vector<Option> options = {
      Option{"SOURCE", "",
             "Files, folders, s3://prefixes, - for standard input, kafka://host:9092/topic[,topic] or "
             "postgres://host/database",
             Option::kOneOrMore}
          .PipelineWide()
          .TakingPath(),
      {"--table", "NAME", "namespace.table, created if absent; may hold {topic}, {schema} and {table}",
       Option::kRequired},
      Option{"--follow", "", "Wait for more records until stopped, and keep the table optimized and clean"}
          .PipelineWide(),
      {"--name", "NAME", "The pipeline's name (default: the table's)"},
      Option{"--owner", "NAME", "A label for its cost, like a team's name"}.PipelineWide(),
      {"--schema", "COLUMNS", "Types for some columns, like \"id long, price decimal(10,2), at timestamp millis\""},
      {"--deletes", "KIND", "position (default: fast to read) or equality (needs no key index)"},
      Option{"--freshness", "DURATION", "The longest wait for a commit (default: 5m on an object store, else 10s)"}
          .PipelineWide(),
      Option{"--live", "DURATION", "How far behind the source meltrun's own readers may be, or off"}
          .WithDefault("1s")
          .PipelineWide(),
      Option{"--commit-on-read", "DURATION", "The same for engines that use meltrun's REST catalog, or off"}
          .WithDefault("10s")
          .PipelineWide(),
      Option{"--budget", "DOLLARS", "For a month; commits become less frequent to stay within it"}.PipelineWide(),
      Option{"--freshness-max", "DURATION", "The longest wait that a budget may choose"}
          .WithDefault("1h")
          .PipelineWide(),
      Option{"--commit-rows", "N", "Commit after this many records"}.PipelineWide(),
      Option{"--write-mode", "MODE", "auto, append, upsert, soft-delete, history, or overwrite with this run's input"}
          .WithDefault("auto"),
      {"--version-column", "COLUMN", "The change with the highest value in it wins, whatever the order of arrival"},
      Option{"--where", "CONDITION", "Take only rows that meet a SQL condition, like \"country <> 'XX'\""}
          .Confidential(),
      {"--compute", "NAME=VALUE", "Add or replace a column, like \"total=price * quantity\"; may be repeated",
       Option::kRepeated},
      {"--drop", "COLUMNS", "Never store these columns; * and ? are as in a shell", Option::kRepeated},
      {"--mask", "NAME=VALUE", "Store a column's hash, null or redact it, like email=hash; may be repeated",
       Option::kRepeated},
      Option{"--mask-key", "TEXT", "The secret key of those hashes. Others can see a flag, so prefer MELTRUN_MASK_KEY"}
          .Confidential(),
      {"--metadata-columns", "COLUMNS", "Add any of _source_time, _ingested_at, _source_position and _source_table",
       Option::kRepeated},
      {"--select", "COLUMNS", "Take only these columns, and the key", Option::kRepeated},
      {"--sample", "NAME=VALUE", "Take a share of the rows: rate=0.1, and by=COLUMNS", Option::kRepeated},
      {"--partition-by", "FIELDS", "For a new table, like \"day(ts), bucket(16, id)\""},
      Option{"--format-version", "N", "For a new table: 3 or 2"}.WithDefault("3"),
      {"--property", "NAME=VALUE", "A property for a new table; may be repeated", Option::kRepeated},
  };
  options.append_range(SourceOptions());
  return options;
}

double ParseRate(const std::string& text) {
  if (double rate = 0; absl::SimpleAtod(text, &rate) && rate >= 0 && rate <= 1) return rate;
  throw Error::Usage(fmt::format("\"{}\" is not a rate from 0 to 1", text));
}

std::string PipelineNameIn(const PipelineArguments& given) {
  return given.own.Text("--name",
                        given.routes[0].Parsed("--table", TableTemplate::Parse).value_or(TableTemplate()).text());
}

PipelineDefinition DefinePipeline(const Session& session, const PipelineArguments& given, bool follows) {
  RequireOptionsSuitSource(given);
  const Arguments& own = given.own;
  PipelineDefinition pipeline{.name = PipelineNameIn(given),
                              .owner = own.Text("--owner"),
                              .follows = follows,
                              .is_service = follows,
                              .notify = PrintNotice};
  PipelineOptions& options = pipeline.options;
  options.freshness = own.Parsed("--freshness", ParseDuration).value_or(options.freshness);
  options.promises = {PromiseIn(own, "--live", std::chrono::seconds(1)),
                      PromiseIn(own, "--commit-on-read", std::chrono::seconds(10))};
  if (!follows) options.promises = {};
  pipeline.budget_usd = own.Parsed("--budget", ParseBudget);
  options.commit_rows = own.Positive("--commit-rows", options.commit_rows);
  for (const Arguments& arguments : given.routes) pipeline.routes.push_back(RouteIn(arguments, pipeline.name));
  pipeline.on_open = [given](const Route& route, const table::Table& table) {
    const auto is_it = [&](const Arguments& one) {
      return TableTemplate::Parse(one.Text("--table")).text() == route.table.text();
    };
    if (route.table.is_fixed()) NoteUnusedOptions(route, table.metadata(), *std::ranges::find_if(given.routes, is_it));
  };
  pipeline.connector = ConfigureConnector({session.environment().clock, session.warehouse(), session.local_warehouse()},
                                          given, pipeline);
  ChooseFreshness(session, own, pipeline);
  return pipeline;
}

}  // namespace meltrun::cli
