#include "table/read/scan.h"

#include "base/meter.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/metadata_files.h"
#include "cli/live_options.h"
#include "cli/row_output.h"
#include "cli/session.h"
#include "cli/snapshots.h"
#include "cli/terminal.h"
#include "iceberg/time_travel.h"
#include "live/directory.h"
#include "live/live_reader.h"
#include "storage/relocation.h"
#include "table/index/lookup.h"

namespace meltrun::cli {
namespace {

using namespace iceberg;

// A name has no slash, so anything with one is a place.
std::optional<catalog::TableVersion> VersionAtPath(storage::ObjectStore& store, const std::string& text) {
  const bool is_place =
      text.contains('/') || catalog::IsMetadataFile(text) || std::filesystem::is_directory(text + "/metadata");
  if (!is_place) return std::nullopt;
  return catalog::ReadVersion(store, catalog::FindMetadataFile(store, text));
}

// Only the present state of a table in the catalog has uncommitted rows.
table::LiveTable LoadToScan(const Session& session, const table::Environment& environment, const Arguments& arguments) {
  const auto choices = std::ranges::count_if(std::array{"--snapshot", "--as-of", "--ref"},
                                             [&](auto name) { return arguments.Has(name); });
  if (choices > 1) throw Error::Usage("give only one of --snapshot, --as-of and --ref");
  const std::string target = arguments.Text("TABLE");
  const auto version = VersionAtPath(session.environment().store, target);
  table::ReadMode mode = ReadModeIn(arguments);
  if (mode.syncs && (version || choices > 0))
    throw Error::Usage("--sync goes only with a table's name and its present state");
  if (version) return {std::make_shared<const table::Table>(environment, catalog::TableName(), version)};
  mode.is_live &= choices == 0;
  live::Directory writers(environment, ReaderTokenIn(session.settings()));
  return live::LiveReader(environment, writers, PrintNotice).LoadAlone(catalog::TableName::Parse(target), mode);
}

TableView ChooseView(const TableMetadata& table, const Arguments& arguments) {
  if (const auto id = arguments.Parsed("--snapshot", ParseSnapshotId)) return ViewOfSnapshot(table, *id);
  if (const auto time = arguments.Parsed("--as-of", ParseInstantMs)) return ViewAsOf(table, *time);
  return arguments.Has("--ref") ? ViewOfRef(table, arguments.Text("--ref")) : ViewOfPresent(table);
}

Type ChooseColumns(Type row, const std::string& list) {
  row.fields.insert(row.fields.end(), {RowIdField(), LastUpdatedField()});
  Type chosen = Type::Struct({});
  for (const std::string& name : SplitList(list)) {
    const Field column = Select(row, {PathNamed(row, Unquoted(name)).field->id}).fields[0];
    if (chosen.Child(column.id) != nullptr) throw Error::Usage(fmt::format("column {} is named twice", column.name));
    chosen.fields.push_back(column);
  }
  if (chosen.fields.empty()) throw Error::Usage("no column is named");
  return chosen;
}

void RunScan(Session& session, const Arguments& arguments) {
  const RowFormat format = ChooseFormat(arguments, session.wants_json());
  const table::Environment& usual = session.environment();
  const storage::Relocation relocation{arguments.Pairs("--relocate")};
  storage::RelocatedStore store(usual.store, relocation);
  table::Environment environment = usual.WithStore(store);
  environment.relocation = relocation;
  const std::string target = arguments.Text("TABLE");
  const service::Bookkeeper bookkeeper = session.KeepBooks(service::Bookkeeper::AccountOf("scan " + target));
  const table::LiveTable live = LoadToScan(session, environment, arguments);
  const table::Table& table = *live.table;

  const TableView view = ChooseView(table.metadata(), arguments);
  const Type& row = view.schema->row;
  const Type columns =
      arguments.Parsed("--columns", [&](const std::string& list) { return ChooseColumns(row, list); }).value_or(row);
  const Predicate filter =
      arguments.Parsed("--where", [&](const std::string& text) { return ParsePredicate(text, row); })
          .value_or(Predicate());
  const table::ScanPlan plan = live.Plan(view, filter);
  table::Scan scan(table, plan.tasks,
                   {.columns = columns, .filter = table::Filter::On(row, filter), .decodes_ahead = true});

  ProgressLine progress;
  table::Scan::Cursor cursor(scan);
  PrintRows(format, columns, environment.pool, [&]() -> BatchPtr {
    const auto rows = cursor.Next();
    if (!rows) return nullptr;
    progress.Update([&] {
      return fmt::format("{}%, {} read", 100 * cursor.split() / scan.split_count(), Counted(scan.counts().read, "row"));
    });
    return rows->LiveRows();
  });

  if (!arguments.Flag("--stats")) return;
  const Json stats = {{"data_files_total", plan.data_files_total},
                      {"data_files_read", plan.data_files_read()},
                      {"delete_files_read", scan.delete_file_count()},
                      {"rows_read", scan.counts().read.load()},
                      {"rows_deleted", scan.counts().deleted.load()},
                      {"delete_sets_spilled", scan.spilled_delete_sets()},
                      {"bytes_read", ProcessUsage()[Counter::kBytesRead]},
                      {"requests", ProcessUsage().store_requests()},
                      {"indexes", plan.indexes},
                      {"data_files_pruned_by_index", plan.files_pruned_by_index},
                      {"data_files_unindexed", plan.files_unindexed}};
  PrintToStandardError(stats.dump() + "\n");
}

}  // namespace

Command ScanCommand() {
  return {
      .name = "scan",
      .summary = "Print a table's rows, with its deletes applied.",
      .examples =
          "  meltrun scan shop.orders --columns id,total --where \"status = 'paid'\" --format csv\n"
          "  meltrun scan /backup/orders --relocate file:///lake/shop/orders=/backup/orders",
      .options = WithReadModeOptions({
          {"TABLE", "", "namespace.table, a table's folder or a metadata file", Option::kRequired},
          {"--columns", "COLUMNS", "Only these, like id,total"},
          {"--where", "CONDITION", "Only the rows that match, like \"total > 100 AND note IS NULL\""},
          {"--snapshot", "ID", "Read this snapshot"},
          {"--as-of", "TIME", "Read the table as it was then"},
          {"--ref", "NAME", "Read this branch or tag"},
          {"--relocate", "OLD=NEW", "Find files recorded under OLD at NEW; may be repeated", Option::kRepeated},
          {"--stats", "", "End with a JSON line on standard error that tells what was read"},
          FormatOption(),
      }),
      .settings = ReaderTokenOptions(),
      .run = RunScan,
  };
}

}  // namespace meltrun::cli
