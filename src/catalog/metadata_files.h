#pragma once

#include <string>

#include "catalog/catalog.h"

// The files in a table's metadata folder that hold its versions.
namespace meltrun::catalog {

TableVersion ReadVersion(storage::ObjectStore& store, const std::string& metadata_location);
// The metadata file that a table's folder marks as current, or else its highest-numbered one.
std::string FindMetadataFile(storage::ObjectStore& store, const std::string& table_location);

// Writes the update's metadata, with the base added to its log of earlier files.
TableVersion WriteVersion(storage::ObjectStore& store, const TableUpdate& update);
// Once `version` is committed: points the version hint at it, and deletes files that fell off its log. Never throws.
void TidyAfterCommit(storage::ObjectStore& store, const TableUpdate& update, const TableVersion& version);

}  // namespace meltrun::catalog
