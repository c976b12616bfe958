#include "base/datetime.h"
#include "base/units.h"
#include "cli/items.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "optimize/history.h"
#include "pipeline/pipelines_table.h"
#include "service/reports/table_report.h"
#include "table/listings.h"

namespace meltrun::cli {
namespace {

using namespace iceberg;

void List(Session& session, const Arguments&) {
  Json tables = Json::array();
  for (const catalog::TableName& name : session.environment().catalog.AllTables()) tables.push_back(name.ToString());
  if (session.wants_json()) return PrintJson(tables);
  if (tables.empty()) PrintNotice("this catalog has no tables; meltrun ingest creates one, and so does meltrun demo");
  for (const Json& name : tables) Print(name.get<std::string>() + "\n");
}

void PrintClustering(const Json& facts) {
  if (facts.is_null()) return;
  Print(fmt::format("{:<19}{} by {}{}\n", "clustering", facts["kind"] == "zorder" ? "Z-order" : "order",
                    facts["by"].get<std::string>(), facts["standing"] == true ? "" : ", which is not kept up"));
  Print(fmt::format("  overlap: a file overlaps {:.1f} others\n", facts["overlap"].get<double>()));
  if (facts["unsorted_files"] == 0) return;
  Print(fmt::format("  unsorted: {} ({})\n", Counted(facts["unsorted_files"], "file"),
                    FormatBytes(facts["unsorted_bytes"])));
}

void PrintCondition(const Json& condition, const optimize::History& history) {
  constexpr size_t kPassesShown = 5;
  Print(fmt::format("{:<19}{} of 100\n", "health", condition["health"]["score"].get<int>()));
  for (const Json& flaw : condition["health"]["reasons"])
    Print(fmt::format("  -{}: {}\n", flaw["points"].get<int>(), flaw["reason"].get<std::string>()));
  PrintClustering(condition["clustering"]);
  if (history.entries.empty() && !history.failure) return;
  Print(fmt::format("\noptimizing, with a write amplification of {:.1f}\n",
                    condition["write_amplification"].get<double>()));
  for (const auto& [time_ms, mode, work] :
       std::span(history.entries).last(std::min(kPassesShown, history.entries.size())))
    Print(fmt::format("  {} {} pass {}\n", FormatInstant(time_ms), mode, work.Describe()));
  if (history.failure)
    Print(fmt::format("  {} failed: {}\n", FormatInstant(history.failure->time_ms), history.failure->message));
}

std::string DescribePosition(const Json& position) {
  if (position.contains("lsn")) return "at LSN " + position["lsn"].get<std::string>();
  if (!position.contains("offset")) return position.dump();
  if (position.contains("topic")) return fmt::format("at offset {}", position["offset"].dump());
  return (position.contains("lines") ? FormatBytes(position["offset"]) : Counted(position["offset"], "row")) + " read";
}

void Show(Session& session, const Arguments& arguments) {
  const table::Table table(session.environment(), TableNameIn(arguments));
  Json facts = service::FactsOf(table);
  const Json columns = service::ColumnsOf(table.metadata());
  table::Positions positions;
  try {
    positions = ingest::PipelinesTable(table.environment()).Extended(table, table::StoredPositions(table));
  } catch (const table::LostPositions& lost) {
    PrintNotice(lost.Explanation());
  }
  const auto history = optimize::History::Of(table.metadata());
  const Json condition = service::ConditionOf(table, PrintNotice);
  if (session.wants_json()) {
    facts.update(condition);
    facts.update({{"columns", columns}, {"properties", table.metadata().properties}, {"positions", positions}});
    return PrintJson(facts);
  }
  for (const auto& [name, value] : facts.items()) {
    if (const std::string shown = Shown(name, value); !shown.empty()) Print(fmt::format("{:<19}{}\n", name, shown));
  }
  PrintCondition(condition, history);
  Print("\n");
  PrintItems(session, columns, {"name", "type", "required"});
  const Properties properties = service::SettingsOf(table.metadata());
  if (!properties.empty()) Print("\nproperties\n");
  for (const auto& [name, value] : properties) Print(fmt::format("  {} = {}\n", name, value));
  if (!positions.empty()) Print("\nsources\n");
  for (const auto& [source, position] : positions) Print(fmt::format("  {}: {}\n", source, DescribePosition(position)));
}

void Snapshots(Session& session, const Arguments& arguments) {
  const table::Table table(session.environment(), TableNameIn(arguments));
  PrintItems(session, table::SnapshotListing(table.metadata()),
             {"snapshot_id", "committed_at", "operation", "added_rows", "data_files", "delete_files", "current"});
}

void Files(Session& session, const Arguments& arguments) {
  const table::Table table(session.environment(), TableNameIn(arguments));
  PrintItems(session, table::FileListing(table), {"content", "partition", "rows", "bytes", "sequence_number", "path"});
}

}  // namespace

Command TableCommand() {
  const Option table = TableArgument();
  Command command = {
      .name = "table",
      .summary = "Look at tables, and manage them.",
      .subcommands =
          {
              {.name = "list",
               .summary = "List the catalog's tables.",
               .examples = "  meltrun table list",
               .run = List},
              {.name = "show",
               .summary = "Show a table's columns, size, health, properties and sources.",
               .examples = "  meltrun table show shop.orders",
               .options = {table},
               .run = Show},
              {.name = "snapshots",
               .summary = "List a table's snapshots, oldest first.",
               .examples = "  meltrun table snapshots shop.orders",
               .options = {table},
               .run = Snapshots},
              {.name = "files",
               .summary = "List a table's data and delete files.",
               .examples = "  meltrun table files shop.orders --json",
               .options = {table},
               .run = Files},
          },
  };
  command.subcommands.append_range(TableChangeCommands());
  return command;
}

}  // namespace meltrun::cli
