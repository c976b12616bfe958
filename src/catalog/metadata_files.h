#pragma once

#include <functional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// Reading, writing and finding the *.metadata.json files, each of which holds one version of a table or a view.
namespace meltrun::catalog {

TableVersion ReadVersion(storage::ObjectStore& store, const std::string& metadata_location);
StoredView ReadView(storage::ObjectStore& store, const std::string& metadata_location);
bool IsMetadataFile(std::string_view location);
// The number in a metadata file's name: 7 for "00007-….metadata.json" or "v7.metadata.json", and -1 if it has none.
int64_t VersionNumber(std::string_view location);
// A new name in `folder` for the metadata file that follows `base_location`, or for the first if that is empty.
std::string NextMetadataLocation(const std::string& folder, std::string_view base_location);
// Finds a table's current metadata file without a catalog. `location` is that file itself, or the table's folder. In a
// folder, it takes the file that the version hint names, or a later one by another engine; without a hint, the
// highest-numbered. Throws ErrorKind::kNotFound if the folder has no metadata file.
std::string FindMetadataFile(storage::ObjectStore& store, std::string_view location);
// The location of version-hint.text, which names the current metadata file for readers that have no catalog.
std::string VersionHintLocation(const iceberg::TableMetadata& table);

// A metadata file that has been read but not parsed. It is kept compressed, since most are never asked for.
struct MetadataCopy {
  static std::shared_ptr<const MetadataCopy> Of(std::string location, std::string_view bytes);

  std::string location;
  std::string compressed;
};
using MetadataCopyPtr = std::shared_ptr<const MetadataCopy>;

// Reads the metadata of the tables in `names` now, and returns a loader of those versions, which later commits cannot
// disturb. For any other table, and any that `read` fails on, the loader calls `otherwise`.
Catalog::Loader LoaderOfCopies(const std::vector<TableName>& names,
                               const std::function<MetadataCopyPtr(const TableName&)>& read, Catalog::Loader otherwise);

// Writes the update's metadata to a new file, with the file that it builds on added to its log of earlier files. It
// commits nothing.
TableVersion WriteVersion(storage::ObjectStore& store, const TableUpdate& update);
// To be called once `version` is committed. Points the version hint at it and, if the table's properties ask for that,
// deletes the metadata files that fell off its log, unless another table has one in use. Never throws.
void TidyAfterCommit(storage::ObjectStore& store, const TableUpdate& update, const TableVersion& version,
                     const std::function<bool(const std::string& location)>& is_in_use);

}  // namespace meltrun::catalog
