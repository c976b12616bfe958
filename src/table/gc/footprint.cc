#include "table/gc/footprint.h"

#include "table/index/definition.h"
#include "table/write/key_columns.h"

namespace meltrun::table {

Footprint Footprint::Of(const Table& table) {
  const iceberg::TableMetadata& metadata = table.metadata();
  storage::ObjectStore& store = table.environment().store;
  Footprint footprint{.key_index_bytes = KeyIndexBytes(table)};
  if (const iceberg::Snapshot* current = table.current_snapshot())
    footprint.data_bytes = IntegerProperty(current->summary, "total-files-size", 0);
  for (const iceberg::Snapshot* snapshot : metadata.Ancestry()) {
    if (snapshot->parent_id && metadata.snapshots.contains(*snapshot->parent_id))
      footprint.history_bytes += IntegerProperty(snapshot->summary, "removed-files-size", 0);
  }
  // Earlier metadata files are assumed to be as large as the current one.
  footprint.metadata_bytes =
      store.ReadTail(table.metadata_location(), 1).file_size * (1 + std::ssize(metadata.metadata_log));
  for (const iceberg::Manifest& manifest : table.Manifests(table.current_snapshot()))
    footprint.metadata_bytes += manifest.length;
  if (IndexedColumns(metadata, metadata.schema().row).empty()) return footprint;
  for (const storage::ObjectInfo& file : store.List(IndexesFolder(metadata))) footprint.index_bytes += file.size_bytes;
  return footprint;
}

}  // namespace meltrun::table
