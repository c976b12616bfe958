#include "base/datetime.h"
#include "base/units.h"
#include "cli/items.h"
#include "cli/optimizing.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "optimize/health.h"
#include "optimize/history.h"
#include "table/commit/positions.h"
#include "table/index/definition.h"
#include "table/read/plan.h"
#include "table/write/table_writer.h"

namespace meltrun::cli {
namespace {

using namespace iceberg;

table::Table Load(const Session& session, const Arguments& arguments) {
  return {session.environment(), TableNameIn(arguments)};
}

void List(Session& session, const Arguments&) {
  Json tables = Json::array();
  for (const catalog::TableName& name : session.environment().catalog.AllTables()) tables.push_back(name.ToString());
  if (session.wants_json()) return PrintJson(tables);
  if (tables.empty()) PrintNotice("this catalog has no tables; meltrun ingest creates one, and so does meltrun demo");
  for (const Json& name : tables) Print(name.get<std::string>() + "\n");
}

Json Facts(const table::Table& table) {
  const TableMetadata& metadata = table.metadata();
  const Snapshot* snapshot = metadata.current_snapshot();
  const table::LiveFiles files = ListFiles(table, snapshot);
  const auto sum = [](const std::vector<FilePtr>& own, auto amount) {
    return std::ranges::fold_left(own | std::views::transform(amount), int64_t{0}, std::plus());
  };
  const auto deleted = [&](Content content) {
    return sum(files.deletes, [&](const FilePtr& file) { return file->content == content ? file->record_count : 0; });
  };
  return {{"table", table.name().ToString()},
          {"location", metadata.location},
          {"metadata_location", table.metadata_location()},
          {"format_version", metadata.format_version},
          {"key", table::KeyColumns(metadata)},
          {"partition_by", ToString(metadata.spec(), metadata.schema().row)},
          {"sort_order", ToString(SortOrders(metadata)[DefaultSortOrderId(metadata)], metadata.schema().row)},
          {"indexes", std::vector(std::from_range, table::IndexedColumns(metadata, metadata.schema().row) |
                                                       std::views::transform(&FieldPath::name))},
          {"snapshot_id", snapshot ? Json(snapshot->id) : Json()},
          {"updated_at", FormatInstant(metadata.last_updated_ms)},
          {"snapshots", metadata.snapshots.size()},
          {"data_files", files.data.size()},
          {"data_bytes", sum(files.data, &DataFile::size_bytes)},
          {"stored_rows", sum(files.data, &DataFile::record_count)},
          {"delete_files", files.deletes.size()},
          {"delete_bytes", sum(files.deletes, &DataFile::content_bytes)},
          {"position_deletes", deleted(Content::kPositionDeletes)},
          {"equality_deletes", deleted(Content::kEqualityDeletes)}};
}

// Another engine may have set a property that makes no sense, and the table must still be shown.
optimize::Policy PolicyOrDefault(const TableMetadata& table) try {
  return optimize::Policy::Of(table.properties);
} catch (const Error& error) {
  PrintNotice(error.what());
  return optimize::Policy::Of({});
}

// For the table's standing order, or else for the one that it was last sorted in.
Json ClusteringFacts(const table::Table& table, const optimize::Policy& policy, const optimize::History& history) {
  const Type& row = table.metadata().schema().row;
  const auto standing = StandingOrderOf(table.metadata(), policy);
  const auto order = standing ? standing : history.last_order;
  if (!order || !order->Fits(row)) return nullptr;
  const auto [overlap, unsorted_files, unsorted_bytes] = optimize::Orderliness::Of(table, *order);
  return {{"kind", order->is_z ? "zorder" : "sort"}, {"by", ToString(order->fields, row)},
          {"standing", standing.has_value()},        {"overlap", overlap},
          {"unsorted_files", unsorted_files},        {"unsorted_bytes", unsorted_bytes}};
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

Json Condition(const table::Table& table, const optimize::History& history) {
  const optimize::Policy policy = PolicyOrDefault(table.metadata());
  const auto health = optimize::Health::Of(table, policy);
  Json condition = {
      {"health", {{"score", health.score}, {"reasons", Json::array()}}},
      {"clustering", ClusteringFacts(table, policy, history)},
      {"write_amplification", history.WriteAmplification(ListFiles(table, table.current_snapshot()).data)},
      {"optimizing", {{"history", Json::array()}, {"failure", nullptr}}}};
  for (const auto& [points, reason] : health.flaws)
    condition["health"]["reasons"].push_back({{"points", points}, {"reason", reason}});
  for (const auto& [time_ms, mode, work] : history.entries)
    condition["optimizing"]["history"]
        .emplace_back(Json{{"committed_at", FormatInstant(time_ms)}, {"mode", mode}})
        .update(work.ToJson());
  if (history.failure)
    condition["optimizing"]["failure"] = {{"at", FormatInstant(history.failure->time_ms)},
                                          {"message", history.failure->message}};
  return condition;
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

void Show(Session& session, const Arguments& arguments) {
  const table::Table table = Load(session, arguments);
  Json facts = Facts(table);
  Json columns = Json::array();
  for (const Field& field : table.metadata().schema().row.fields) {
    columns.push_back(
        {{"id", field.id}, {"name", field.name}, {"type", ToString(field.type)}, {"required", field.required}});
  }
  Properties properties = table.metadata().properties;
  const table::Positions positions = table::StoredPositions(table);
  const auto history = optimize::History::Of(table.metadata());
  const Json condition = Condition(table, history);
  if (session.wants_json()) {
    facts.update(condition);
    facts.update({{"columns", columns}, {"properties", properties}, {"positions", positions}});
    return PrintJson(facts);
  }
  for (const auto& [name, value] : facts.items()) {
    if (const std::string shown = Shown(name, value); !shown.empty()) Print(fmt::format("{:<19}{}\n", name, shown));
  }
  PrintCondition(condition, history);
  Print("\n");
  PrintItems(session, columns, {"name", "type", "required"});
  std::erase_if(properties, [](const auto& property) { return property.first.starts_with("meltrun."); });
  if (!properties.empty()) Print("\nproperties\n");
  for (const auto& [name, value] : properties) Print(fmt::format("  {} = {}\n", name, value));
  if (!positions.empty()) Print("\nsources\n");
  for (const auto& [source, position] : positions) {
    Print(fmt::format("  {}: {} read\n", source,
                      position.contains("offset") ? FormatBytes(position["offset"]) : position.dump()));
  }
}

void Snapshots(Session& session, const Arguments& arguments) {
  const table::Table table = Load(session, arguments);
  Json items = Json::array();
  for (const Snapshot* snapshot : table.metadata().SnapshotsInOrder()) {
    const Json summary = snapshot->summary;
    const auto count = [&](const char* name) { return ParseInteger(summary.value(name, "0")); };
    items.push_back({{"snapshot_id", snapshot->id},
                     {"parent_id", snapshot->parent_id ? Json(*snapshot->parent_id) : Json()},
                     {"sequence_number", snapshot->sequence_number},
                     {"committed_at", FormatInstant(snapshot->timestamp_ms)},
                     {"operation", summary.value("operation", "")},
                     {"added_rows", count("added-records")},
                     {"data_files", count("total-data-files")},
                     {"delete_files", count("total-delete-files")},
                     {"current", snapshot == table.current_snapshot()},
                     {"summary", summary}});
  }
  PrintItems(session, items,
             {"snapshot_id", "committed_at", "operation", "added_rows", "data_files", "delete_files", "current"});
}

void Files(Session& session, const Arguments& arguments) {
  const table::Table table = Load(session, arguments);
  table::LiveFiles files = ListFiles(table, table.current_snapshot());
  files.data.append_range(files.deletes);
  Json items = Json::array();
  for (const FilePtr& file : files.data) {
    constexpr std::array kContents = {"data", "position_deletes", "equality_deletes"};
    Json partition = Json::object();
    for (size_t i = 0; const auto& [name, value] : table.metadata().Describe(file->partition)) {
      partition[name] = IsNull(file->partition.values[i++]) ? Json() : Json(value);
    }
    items.push_back(
        {{"content", file->is_vector() ? "deletion_vector" : kContents.at(static_cast<size_t>(file->content))},
         {"path", file->path},
         {"format", file->format},
         {"partition", partition},
         {"rows", file->record_count},
         {"bytes", file->content_bytes()},
         {"sequence_number", file->sequence_number},
         {"referenced_data_file", file->referenced_data_file}});
  }
  PrintItems(session, items, {"content", "partition", "rows", "bytes", "sequence_number", "path"});
}

}  // namespace

Command TableCommand() {
  const Option table = TableArgument();
  return {
      .name = "table",
      .summary = "Look at tables, and manage them.",
      .examples = "  meltrun table list\n  meltrun table show shop.orders\n  meltrun table files shop.orders --json",
      .subcommands =
          {
              {.name = "list", .summary = "List the catalog's tables.", .run = List},
              {.name = "show",
               .summary = "Show a table's columns, size, health, properties and sources.",
               .options = {table},
               .run = Show},
              {.name = "snapshots",
               .summary = "List a table's snapshots, oldest first.",
               .options = {table},
               .run = Snapshots},
              {.name = "files", .summary = "List a table's data and delete files.", .options = {table}, .run = Files},
              TableRegisterCommand(),
              TableSetCommand(),
              TableRollbackCommand(),
              TableDropCommand(),
          },
  };
}

}  // namespace meltrun::cli
