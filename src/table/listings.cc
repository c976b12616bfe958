#include "table/listings.h"

#include "base/datetime.h"
#include "table/read/plan.h"

namespace meltrun::table {

Json SnapshotListing(const iceberg::TableMetadata& table) {
  Json items = Json::array();
  for (const iceberg::Snapshot* snapshot : table.SnapshotsInOrder()) {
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
  return items;
}

Json FileListing(const Table& table) {
  LiveFiles files = ListFiles(table, table.current_snapshot());
  files.data.append_range(files.deletes);
  Json items = Json::array();
  for (const iceberg::FilePtr& file : files.data) {
    constexpr std::array kContents = {"data", "position_deletes", "equality_deletes"};
    Json partition = Json::object();
    for (size_t i = 0; const auto& [name, value] : table.metadata().Describe(file->partition)) {
      partition[name] = iceberg::IsNull(file->partition.values[i++]) ? Json() : Json(value);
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
  return items;
}

}  // namespace meltrun::table
