#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::table {

// A source moving on. It commits only if the table's stored position is still `from`.
struct Advance {
  std::string source;
  Json from;  // Null if the source has not been read before.
  Json to;    // Null to forget it.
};

// What one commit does to one table. It is made for the table's present version, and made again if that moves.
struct Change {
  iceberg::TableMetadata metadata;  // That version, with any new schema, spec or properties.
  std::vector<iceberg::DataFile> added;
  std::set<std::string> removed;  // By DataFile::identity.
  std::vector<Advance> advances;
  Properties summary;
  std::map<std::string, std::string> manifest_list_header;
  bool forgets_positions = false;  // The stored positions are lost, and `advances` start from none.
  // Set for a rewrite that changes no row: the sequence number of the snapshot that it read.
  std::optional<int64_t> rewrites_sequence_number;
  bool merges_manifests = false;    // However few the small ones are.
  int64_t staged_ms = 0;            // When its first file was written.
  std::set<std::string> transient;  // Files that are of no use to a second attempt.
};

}  // namespace meltrun::table
