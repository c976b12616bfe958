#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// The files in a table's metadata folder that hold its versions.
namespace meltrun::catalog {

TableVersion ReadVersion(storage::ObjectStore& store, const std::string& metadata_location);
bool IsMetadataFile(std::string_view location);
// 7 for both "00007-….metadata.json" and "v7.metadata.json", and -1 for a name without a number.
int64_t VersionNumber(std::string_view location);
// `location` if it is a metadata file. For a table's folder, the one marked as current or another engine's later one,
// or else the highest-numbered.
std::string FindMetadataFile(storage::ObjectStore& store, std::string_view location);
std::string VersionHintLocation(const iceberg::TableMetadata& table);

// Metadata files in memory, for a reader that may need them after commits have deleted them. They are compressed and
// not parsed, since most are never asked for.
class MetadataCopies {
 public:
  // A file that cannot be read is left out, so that one broken table holds up no other.
  MetadataCopies(storage::ObjectStore& store, const std::vector<std::string>& locations);

  bool Has(const std::string& location) const { return compressed_.contains(location); }
  TableVersion Parse(const std::string& location) const;

 private:
  std::map<std::string, std::string> compressed_;
};

// Writes the update's metadata, with the base added to its log of earlier files.
TableVersion WriteVersion(storage::ObjectStore& store, const TableUpdate& update);
// Once `version` is committed: points the version hint at it, and deletes files that fell off its log. Never throws.
void TidyAfterCommit(storage::ObjectStore& store, const TableUpdate& update, const TableVersion& version);

}  // namespace meltrun::catalog
