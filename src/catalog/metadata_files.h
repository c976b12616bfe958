#pragma once

#include <functional>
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

struct MetadataFile {
  std::string location;
  BufferPtr bytes;
};

// Reads the metadata of all these tables now, and gives a loader of those versions that no later commit can disturb. It
// keeps them compressed, since most are never asked for. Other tables, and those that `read` fails on, are left to
// `otherwise`.
Catalog::Loader LoaderOfCopies(const std::vector<TableName>& names,
                               const std::function<MetadataFile(const TableName&)>& read, Catalog::Loader otherwise);

// Writes the update's metadata, with the base added to its log of earlier files.
TableVersion WriteVersion(storage::ObjectStore& store, const TableUpdate& update);
// Once `version` is committed: points the version hint at it, and deletes files that fell off its log, but for those
// that `is_in_use` by another table. Never throws.
void TidyAfterCommit(storage::ObjectStore& store, const TableUpdate& update, const TableVersion& version,
                     const std::function<bool(const std::string& location)>& is_in_use);

}  // namespace meltrun::catalog
