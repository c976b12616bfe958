#include "service/reports/table_report.h"

#include "base/datetime.h"
#include "optimize/clustering.h"
#include "optimize/health.h"
#include "optimize/history.h"
#include "table/index/definition.h"
#include "table/read/plan.h"
#include "table/write/table_writer.h"

namespace meltrun::service {
namespace {

using namespace iceberg;

// For the table's standing order, or else for the one that it was last sorted in.
Json ClusteringFacts(const table::Table& table, const optimize::Policy& policy, const optimize::History& history,
                     const Notify& notify) {
  const Type& row = table.metadata().schema().row;
  const auto standing = StandingOrderOf(table.metadata(), policy, notify);
  const auto order = standing ? standing : history.last_order;
  if (!order || !order->Fits(row)) return nullptr;
  const auto [overlap, unsorted_files, unsorted_bytes] = optimize::OrderStats::Of(table, *order);
  return {{"kind", order->is_z ? "zorder" : "sort"}, {"by", ToString(order->fields, row)},
          {"standing", standing.has_value()},        {"overlap", overlap},
          {"unsorted_files", unsorted_files},        {"unsorted_bytes", unsorted_bytes}};
}

}  // namespace

optimize::Policy PolicyOrDefault(const TableMetadata& table, const Notify& notify) try {
  return optimize::Policy::Of(table.properties);
} catch (const Error& error) {
  notify(error.what());
  return optimize::Policy::Of({});
}

std::optional<table::RowOrder> StandingOrderOf(const iceberg::TableMetadata& table, const optimize::Policy& policy,
                                               const Notify& notify) {
  return ConfiguredOrder(table, policy, [&](const Error& error) {
    notify(fmt::format("{}, so it is ignored; change it with meltrun table set", error.what()));
  });
}

Json FactsOf(const table::Table& table) {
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

Json ConditionOf(const table::Table& table, const Notify& notify) {
  const auto history = optimize::History::Of(table.metadata());
  const optimize::Policy policy = PolicyOrDefault(table.metadata(), notify);
  const auto health = optimize::Health::Of(table, policy);
  Json condition = {
      {"health", {{"score", health.score}, {"reasons", Json::array()}}},
      {"clustering", ClusteringFacts(table, policy, history, notify)},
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

Properties SettingsOf(const TableMetadata& table) {
  Properties settings = table.properties;
  std::erase_if(settings, [](const auto& property) { return property.first.starts_with("meltrun."); });
  return settings;
}

Json ColumnsOf(const TableMetadata& table) {
  Json columns = Json::array();
  for (const Field& field : table.schema().row.fields) {
    columns.push_back(
        {{"id", field.id}, {"name", field.name}, {"type", ToString(field.type)}, {"required", field.required}});
  }
  return columns;
}

Json PartitionsOf(const table::Table& table) {
  struct Sums {
    int64_t data_files = 0;
    int64_t data_bytes = 0;
    int64_t stored_rows = 0;
    int64_t delete_files = 0;
  };
  std::map<Partition, Sums> partitions;
  const table::LiveFiles files = ListFiles(table, table.current_snapshot());
  for (const FilePtr& file : files.data) {
    Sums& sums = partitions[file->partition];
    ++sums.data_files;
    sums.data_bytes += file->size_bytes;
    sums.stored_rows += file->record_count;
  }
  for (const FilePtr& file : files.deletes) ++partitions[file->partition].delete_files;
  Json::array_t items;
  for (const auto& [partition, sums] : partitions) {
    items.push_back({{"partition", table.metadata().NameOf(partition)},
                     {"data_files", sums.data_files},
                     {"data_bytes", sums.data_bytes},
                     {"stored_rows", sums.stored_rows},
                     {"delete_files", sums.delete_files}});
  }
  std::ranges::stable_sort(items, std::greater(), [](const Json& item) { return item["data_files"].get<int64_t>(); });
  return items;
}

}  // namespace meltrun::service
