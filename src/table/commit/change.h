#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::table {

// The longest that a deleted row may stay in any file of a table.
inline constexpr const char* kDeletedRowsProperty = "deleted-rows.retention-time";
// Snapshots with a lower sequence number than this property's hold values that have since been dropped or masked.
inline constexpr const char* kRollbackFloorProperty = "meltrun.rollback-floor";

// Moves one source's stored position. The commit fails unless the table's stored position is still `from`.
struct Advance {
  std::string source;
  Json from;  // Null if the source has not been read before.
  Json to;    // Null removes the source's position.
};

// What one commit does to one table. It is prepared for one version of the table, and prepared again if another commit
// lands first.
struct Change {
  iceberg::TableMetadata metadata;       // The version's metadata, with any new schema, spec or properties.
  std::vector<iceberg::DataFile> added;  // Data and delete files.
  std::set<std::string> removed;         // By DataFile::identity.
  std::vector<Advance> advances;
  Properties summary;                                       // Extra entries for the snapshot's summary.
  std::map<std::string, std::string> manifest_list_header;  // Extra Avro metadata for the manifest list.
  bool forgets_positions = false;  // Discards the stored positions, so that `advances` start from none.
  // Set for a rewrite that changes no row, to the sequence number of the snapshot that the rewrite read.
  std::optional<int64_t> rewrites_sequence_number;
  bool merges_manifests = false;  // Merges the small manifests, however few there are.
  bool purges_manifests = false;  // Writes the manifests anew that still list files which earlier commits have removed.
  int64_t staged_ms = 0;          // When the first added file was written. Files over a day old are refused.
  std::set<std::string> transient;  // Files that another attempt cannot reuse. TryCommit deletes them if it fails.
};

}  // namespace meltrun::table
