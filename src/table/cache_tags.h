#pragma once

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "storage/object_store.h"

// The tags under which a table's files are cached. An engine may use a location again for other bytes, but then for
// another table or in another snapshot, and both have random ids.
namespace meltrun::table {

// The tag of a file that the snapshot `added_by` added. A file that is not committed yet has 0, and is not cached.
inline storage::CacheTag CacheTagOf(const iceberg::TableMetadata& table, int64_t added_by) {
  return {added_by == 0 ? "" : table.uuid, std::to_string(added_by)};
}

// The tag of a data or delete file.
inline storage::CacheTag CacheTagOf(const iceberg::TableMetadata& table, const iceberg::DataFile& file,
                                    bool fills_cache = true) {
  storage::CacheTag tag = CacheTagOf(table, file.snapshot_id);
  tag.version += fmt::format(" {}", file.size_bytes);
  tag.fills_cache = fills_cache;
  return tag;
}

}  // namespace meltrun::table
