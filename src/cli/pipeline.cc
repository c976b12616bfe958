#include "cli/pipeline.h"

#include <set>

#include "base/text.h"
#include "base/units.h"
#include "cli/properties.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using namespace ingest;

std::vector<std::string> KeyIn(const Arguments& arguments) {
  std::vector<std::string> key;
  for (const std::string& list : arguments.All("--key")) {
    for (const std::string& name : SplitList(list)) key.emplace_back(Unquoted(name));
  }
  if (arguments.Has("--key") &&
      (key.empty() || std::ranges::contains(key, "") || std::set(std::from_range, key).size() < key.size())) {
    throw Error::Usage(arguments.LabelOf("--key") + " must name each key column once",
                       "Write it like --key id, or --key shop_id,order_id.");
  }
  return key;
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

PipelineOptions OptionsOf(const Arguments& arguments) {
  PipelineOptions options;
  options.decode = {
      .format = arguments.Choice<InputFormat>(
          "--input-format",
          {{"auto", InputFormat::kAuto}, {"debezium", InputFormat::kDebezium}, {"json", InputFormat::kJson}}),
      .with_keys = arguments.Flag("--with-keys"),
      .write_mode = arguments.Choice<WriteMode>(
          "--write-mode", {{"auto", WriteMode::kAuto}, {"append", WriteMode::kAppend}, {"upsert", WriteMode::kUpsert}}),
      .key = KeyIn(arguments),
      .declared = arguments.Parsed("--schema", Columns::Declared).value_or(Columns()),
      .schema_changes = arguments.Choice<SchemaChanges>(
          "--schema-changes",
          {{"evolve", SchemaChanges::kEvolve}, {"stop", SchemaChanges::kStop}, {"ignore", SchemaChanges::kIgnore}}),
  };
  options.write = {
      .deletes = arguments.Choice<table::DeleteMode>(
          "--deletes", {{"position", table::DeleteMode::kPosition}, {"equality", table::DeleteMode::kEquality}}),
      .new_table = NewTableOf(arguments),
      .summary = {{"meltrun.pipeline", arguments.Text("--name", arguments.Text("--table"))}},
  };
  options.freshness = arguments.Parsed("--freshness", ParseDuration).value_or(options.freshness);
  options.commit_rows = arguments.Positive("--commit-rows", options.commit_rows);
  return options;
}

// The same command is run again and again, so these options are only remarked on where the table differs from them.
void NoteUnusedOptions(const Arguments& arguments, const table::NewTable& wanted, const iceberg::TableMetadata& table) {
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
    note("--partition-by", partitioning.empty() ? "is not partitioned" : "is partitioned by " + partitioning);
  }
  if (arguments.Text("--write-mode") == "append" && !table.schema().identifier_ids.empty()) {
    PrintNotice("the table has a key, and appending may leave several rows with the same one");
  }
  for (const auto& [name, value] : wanted.properties) {
    if (table.Property(name) != value) note("--property", "has another value of " + name);
  }
}

}  // namespace

std::vector<Option> Pipeline::Options() {
  return {
      {"SOURCE", "", "Files or folders of JSON Lines, or - for standard input", Option::kOneOrMore},
      {"--table", "NAME", "namespace.table, created if absent", Option::kRequired},
      {"--follow", "", "Wait for more records until stopped, and keep the table optimized and clean"},
      {"--key", "COLUMNS", "The primary key (default: the table's, or that of the messages)", Option::kRepeated},
      {"--name", "NAME", "The pipeline's name (default: the table's)"},
      {"--write-mode", "MODE", "auto (default), append or upsert"},
      {"--input-format", "FORMAT", "auto (default), debezium or json"},
      {"--with-keys", "", R"(Each line is a Kafka record: {"key": ..., "value": ...})"},
      {"--schema", "COLUMNS", "Types for some columns, like \"id long, price decimal(10,2), at timestamp millis\""},
      {"--schema-changes", "POLICY", "On a new or wider column: evolve (default), stop or ignore"},
      {"--deletes", "KIND", "position (default: fast to read) or equality (needs no key index)"},
      {"--freshness", "DURATION", "Commit a record at the latest after this long (default: 10s)"},
      {"--commit-rows", "N", "Commit after this many records"},
      {"--partition-by", "FIELDS", "For a new table, like \"day(ts), bucket(16, id)\""},
      {"--format-version", "N", "For a new table: 3 (default) or 2"},
      {"--property", "NAME=VALUE", "A property for a new table; may be repeated", Option::kRepeated},
  };
}

Pipeline::Pipeline(const Session& session, Arguments arguments, bool follows)
    : session_(session),
      arguments_(std::move(arguments)),
      follows_(follows),
      table_name_(arguments_.Parsed("--table", catalog::TableName::Parse).value_or(catalog::TableName())),
      name_(arguments_.Text("--name", table_name_.ToString())),
      options_(OptionsOf(arguments_)) {}

void Pipeline::Open(const table::Environment& environment) {
  table_ =
      std::make_unique<table::Table>(environment, table_name_, environment.catalog.Load(table_name_, std::nullopt));
  if (table_->exists()) NoteUnusedOptions(arguments_, options_.write.new_table, table_->metadata());
  stored_ = StoredPositions(*table_);
  source_ = std::make_unique<FileSource>(
      FileSource::Options{arguments_.All("SOURCE"), arguments_.Text("--name"), environment.cache_folder,
                          session_.local_warehouse(), PrintNotice, follows_},
      stored_);
}

void Pipeline::Run() {
  PipelineOptions options = options_;
  options.on_commit = [&](const table::Table& table, const Report& so_far) {
    report_ = so_far;
    if (options_.on_commit) options_.on_commit(table, so_far);
  };
  report_ = RunPipeline(*source_, stored_, *table_, options);
  if (report_.skipped_tombstones > 0) {
    PrintNotice(
        fmt::format("skipped {} that named no row to delete", Counted(report_.skipped_tombstones, "tombstone")));
  }
}

iceberg::Type Pipeline::Preview() {
  iceberg::Type row = PreviewLayout(*source_, *table_, options_).columns.row;
  if (!table_->exists() && !row.fields.empty()) iceberg::ParsePartitionSpec(options_.write.new_table.partition_by, row);
  return row;
}

std::string Pipeline::Describe() const {
  if (report_.commits > 0)
    return fmt::format("{} in {}", Counted(report_.records, "record"), Counted(report_.commits, "commit"));
  return table_ && !table_->exists() ? "no records, so the table was not created" : "no new records";
}

}  // namespace meltrun::cli
