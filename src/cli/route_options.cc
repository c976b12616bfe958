#include "cli/route_options.h"

#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include <set>

#include "base/text.h"
#include "base/units.h"
#include "cli/properties.h"
#include "cli/terminal.h"
#include "ingest/decode/schemas.h"

namespace meltrun::cli {
namespace {

using namespace ingest;

std::vector<std::string> ColumnsIn(const Arguments& arguments, const std::string& option) {
  std::vector<std::string> names = NamesIn(arguments.All(option));
  if (arguments.Has(option) &&
      (names.empty() || std::ranges::contains(names, "") || std::set(std::from_range, names).size() < names.size())) {
    throw Error::Usage(
        fmt::format("{} must name each {}column once", arguments.LabelOf(option), option == "--key" ? "key " : ""),
        fmt::format("Write it like {0} id, or {0} shop_id,order_id.", option));
  }
  return names;
}

// NAME=VALUE pairs, of only these names.
Properties PartsOf(const Arguments& arguments, const std::string& option, const std::vector<std::string>& known) {
  Properties parts = arguments.Pairs(option);
  for (const std::string& name : parts | std::views::keys) {
    if (!std::ranges::contains(known, name))
      throw Error::Usage(fmt::format("{} has no part {}", arguments.LabelOf(option), name),
                         SuggestAmong(name, known, "parts"));
  }
  return parts;
}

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
  const Properties parts = PartsOf(arguments, "--tiles", {"time", "every", "by", "aggregates"});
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

Selection::Options SelectionIn(const Arguments& arguments) {
  const Properties sample = PartsOf(arguments, "--sample", {"rate", "by"});
  Selection::Options selection{
      ColumnsIn(arguments, "--select"), arguments.Text("--where"),
      At(arguments.LabelOf("--sample"), [&] { return ParseRate(TextProperty(sample, "rate", "1")); }),
      NamesIn({TextProperty(sample, "by")})};
  At(arguments.LabelOf("--where"), [&] { return Selection(selection); });
  return selection;
}

std::shared_ptr<Schemas> SchemasIn(const Arguments& arguments, Clock& clock) {
  Schemas::Options options{
      .format = FormatIn(arguments),
      .registry = arguments.Text("--schema-registry"),
      .registry_properties = PartsOf(arguments, "--schema-registry-property",
                                     {"basic.auth.user.info", "bearer.auth.token", "ssl.ca.location", "max.retries"}),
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

void RefuseTogether(const Arguments& arguments, const Route& route) {
  const bool appends = route.decode.write_mode == WriteMode::kAppend;
  if (appends && (arguments.Has("--key") || route.write.is_partial))
    throw Error::Usage(
        fmt::format("{} has no use with --write-mode append", route.write.is_partial ? "--partial-updates" : "--key"),
        "Leave out one of the two.");
  for (const char* option : {"--key", "--select", "--partial-updates"}) {
    if (route.tiles && arguments.Has(option))
      throw Error::Usage(fmt::format("{} has no use with --tiles", option), "Leave out one of the two.");
  }
  if (route.decode.write_mode == WriteMode::kOverwrite) {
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

}  // namespace

std::vector<std::string> NamesIn(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const std::string& name : SplitList(list)) names.emplace_back(Unquoted(name));
  }
  return names;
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

double ParseRate(const std::string& text) {
  if (double rate = 0; absl::SimpleAtod(text, &rate) && rate >= 0 && rate <= 1) return rate;
  throw Error::Usage(fmt::format("\"{}\" is not a rate from 0 to 1", text));
}

Route RouteOf(const Arguments& arguments, Clock& clock) {
  Route route{
      .table = arguments.Parsed("--table", TableTemplate::Parse).value_or(TableTemplate()),
      .topics = NamesIn(arguments.All("--topic")),
      .headers = arguments.Pairs("--headers"),
      .decode = {.format = FormatIn(arguments),
                 .with_keys = arguments.Flag("--with-keys"),
                 .write_mode = arguments.Choice<WriteMode>("--write-mode", {{"auto", WriteMode::kAuto},
                                                                            {"append", WriteMode::kAppend},
                                                                            {"upsert", WriteMode::kUpsert},
                                                                            {"overwrite", WriteMode::kOverwrite}}),
                 .key = ColumnsIn(arguments, "--key"),
                 .declared = arguments.Parsed("--schema", Columns::Declared).value_or(Columns()),
                 .schema_changes =
                     arguments.Choice<SchemaChanges>("--schema-changes", {{"evolve", SchemaChanges::kEvolve},
                                                                          {"stop", SchemaChanges::kStop},
                                                                          {"ignore", SchemaChanges::kIgnore}}),
                 .selection = SelectionIn(arguments),
                 .delimiter = arguments.Has("--delimiter") ? DelimiterIn(arguments) : ',',
                 .has_decimal_commas = arguments.Flag("--decimal-comma"),
                 .schemas = SchemasIn(arguments, clock),
                 .merges_sources = arguments.Flag("--merge-sources"),
                 .placeholder = PlaceholderIn(arguments),
                 .time_columns = TimeColumnsIn(arguments.Text("--partition-by")),
                 .notify = PrintNotice},
      .write = {.deletes = arguments.Choice<table::DeleteMode>(
                    "--deletes",
                    {{"position", table::DeleteMode::kPosition}, {"equality", table::DeleteMode::kEquality}}),
                .new_table = NewTableOf(arguments),
                .is_partial = arguments.Flag("--partial-updates")},
      .tiles = TilesIn(arguments),
      .is_sampled = arguments.Has("--sample"),
      .rejects = arguments.Choice<bool>("--on-error", {{"stop", false}, {"reject", true}}),
      .rejects_max = arguments.Parsed("--max-rejects", ParseInteger).value_or(INT64_MAX)};
  RefuseTogether(arguments, route);
  if (route.tiles) {
    route.decode.selection.columns = route.tiles->Inputs();
    route.decode.time_columns.push_back(route.tiles->time);
  }
  return route;
}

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

}  // namespace meltrun::cli
