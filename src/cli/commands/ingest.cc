#include <set>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/properties.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "ingest/pipeline.h"
#include "ingest/source/file_source.h"

namespace meltrun::cli {
namespace {

using namespace ingest;

std::vector<std::string> KeyColumns(const Arguments& arguments) {
  std::vector<std::string> key;
  for (const std::string& list : arguments.All("--key")) {
    for (const std::string& name : SplitList(list)) key.emplace_back(Unquoted(name));
  }
  if (arguments.Has("--key") &&
      (key.empty() || std::ranges::contains(key, "") || std::set(std::from_range, key).size() < key.size())) {
    throw Error::Usage("--key must name each key column once", "Write it like --key id, or --key shop_id,order_id.");
  }
  return key;
}

table::NewTable NewTableOf(const Arguments& arguments) {
  table::NewTable table{.format_version = arguments.Choice<int>("--format-version", {{"3", 3}, {"2", 2}}),
                        .partition_by = arguments.Text("--partition-by"),
                        .properties = arguments.Pairs("--property")};
  if (table.properties.contains("format-version"))
    throw Error::Usage("format-version is not a property", "Use --format-version.");
  RequireValidProperties(table.properties);
  return table;
}

PipelineOptions OptionsOf(const Arguments& arguments) {
  PipelineOptions options;
  options.decode = {
      .format = arguments.Choice<InputFormat>(
          "--input-format",
          {{"auto", InputFormat::kAuto}, {"debezium", InputFormat::kDebezium}, {"json", InputFormat::kJson}}),
      .with_keys = arguments.Has("--with-keys"),
      .write_mode = arguments.Choice<WriteMode>(
          "--write-mode", {{"auto", WriteMode::kAuto}, {"append", WriteMode::kAppend}, {"upsert", WriteMode::kUpsert}}),
      .key = KeyColumns(arguments),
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

void RunIngest(Session& session, const Arguments& arguments) {
  const table::Environment& environment = session.environment();
  const auto name = catalog::TableName::Parse(arguments.Text("--table"));
  PipelineOptions options = OptionsOf(arguments);
  table::Table table(environment, name, environment.catalog.Load(name, std::nullopt));
  if (table.exists()) NoteUnusedOptions(arguments, options.write.new_table, table.metadata());
  const table::Positions stored = table::StoredPositions(table);
  FileSource source({arguments.All("SOURCE"), arguments.Text("--name"), environment.cache_folder,
                     session.local_warehouse(), PrintNotice},
                    stored);

  const Stopwatch stopwatch;
  Progress progress;
  options.on_progress = [&](int64_t records, int64_t commits) {
    progress.Update([&] {
      const std::string share = source.share_read() > 0 ? fmt::format("{:.0f}%, ", 100 * source.share_read()) : "";
      return fmt::format("{}: {}{}, {}", name.ToString(), share, Counted(records, "record"),
                         Counted(commits, "commit"));
    });
  };
  const Report report = RunPipeline(source, stored, table, options);

  if (report.skipped_tombstones > 0) {
    PrintNotice(fmt::format("skipped {} that named no row to delete", Counted(report.skipped_tombstones, "tombstone")));
  }
  if (session.wants_json()) {
    const iceberg::Snapshot* snapshot = table.current_snapshot();
    PrintJson({{"table", name.ToString()},
               {"records", report.records},
               {"commits", report.commits},
               {"skipped_tombstones", report.skipped_tombstones},
               {"snapshot_id", snapshot ? Json(snapshot->id) : Json()},
               {"bytes_written", session.meter().bytes_written.load()},
               {"requests", session.meter().store_requests()},
               {"seconds", stopwatch.seconds()},
               {"cpu_seconds", CpuSeconds()},
               {"peak_memory_bytes", PeakMemoryBytes()}});
  } else if (report.commits == 0) {
    Print(fmt::format("{}: {}\n", name.ToString(),
                      table.exists() ? "no new records" : "no records, so the table was not created"));
  } else {
    Print(fmt::format("{}: {} in {}, {} written, {:.2f} s\n", name.ToString(), Counted(report.records, "record"),
                      Counted(report.commits, "commit"), FormatBytes(session.meter().bytes_written),
                      stopwatch.seconds()));
  }
}

}  // namespace

Command IngestCommand() {
  return {
      .name = "ingest",
      .summary = "Apply change events or rows to a table, exactly once. Run again, it continues where it stopped.",
      .examples =
          "  meltrun ingest changes.jsonl --table shop.orders --key id\n"
          "  meltrun ingest clicks/ --table web.clicks --schema \"at timestamptz\" --partition-by \"day(at)\"\n"
          "  zcat dump.jsonl.gz | meltrun ingest - --table shop.orders --with-keys",
      .options =
          {
              {"SOURCE", "", "Files or folders of JSON Lines, or - for standard input", Option::kOneOrMore},
              {"--table", "NAME", "namespace.table, created if absent", Option::kRequired},
              {"--key", "COLUMNS", "The primary key (default: the table's, or that of the messages)",
               Option::kRepeated},
              {"--name", "NAME", "The pipeline's name (default: the table's)"},
              {"--write-mode", "MODE", "auto (default), append or upsert"},
              {"--input-format", "FORMAT", "auto (default), debezium or json"},
              {"--with-keys", "", R"(Each line is a Kafka record: {"key": ..., "value": ...})"},
              {"--schema", "COLUMNS",
               "Types for some columns, like \"id long, price decimal(10,2), at timestamp millis\""},
              {"--schema-changes", "POLICY", "On a new or wider column: evolve (default), stop or ignore"},
              {"--deletes", "KIND", "position (default: fast to read) or equality (needs no key index)"},
              {"--freshness", "DURATION", "Commit a record at the latest after this long (default: 10s)"},
              {"--commit-rows", "N", "Commit after this many records"},
              {"--partition-by", "FIELDS", "For a new table, like \"day(ts), bucket(16, id)\""},
              {"--format-version", "N", "For a new table: 3 (default) or 2"},
              {"--property", "NAME=VALUE", "A property for a new table; may be repeated", Option::kRepeated},
          },
      .run = RunIngest,
  };
}

}  // namespace meltrun::cli
