#include "table/read/reachable.h"

#include "catalog/metadata_files.h"

namespace meltrun::table {

std::set<std::string> ReachableFiles(const Table& table) {
  const iceberg::TableMetadata& metadata = table.metadata();
  std::set<std::string> files = {table.metadata_location(), catalog::VersionHintLocation(metadata)};
  for (const iceberg::MetadataLogEntry& earlier : metadata.metadata_log) files.insert(earlier.location);
  for (const char* kind : {"statistics", "partition-statistics"}) {
    for (const Json& entry : metadata.others.value(kind, Json()))
      files.insert(entry.at("statistics-path").get<std::string>());
  }
  for (const iceberg::Snapshot* snapshot : metadata.SnapshotsInOrder()) {
    if (!snapshot->manifest_list.empty()) files.insert(snapshot->manifest_list);
    std::vector<iceberg::Manifest> unseen = table.Manifests(snapshot);
    std::erase_if(unseen, [&](const iceberg::Manifest& manifest) { return !files.insert(manifest.path).second; });
    for (const Table::Entries& entries : table.EntriesOf(unseen)) {
      for (const auto& [status, file] : *entries) {
        if (status != iceberg::EntryStatus::kDeleted) files.insert(file->path);
      }
    }
  }
  return files;
}

}  // namespace meltrun::table
