#pragma once

#include <string>
#include <vector>

#include "iceberg/metadata.h"

// Which columns have a secondary index, and where the indexes' sidecar files are stored.
namespace meltrun::table {

// Returns the column of `row` with this name. Throws a usage error if there is none or its type cannot be indexed.
iceberg::FieldPath IndexableColumn(const iceberg::Type& row, std::string_view name);

// Returns the columns of `row` for which the table declares an index.
std::vector<iceberg::FieldPath> IndexedColumns(const iceberg::TableMetadata& table, const iceberg::Type& row);
// Declares or removes a column's index in the table's properties. Returns whether that changed anything.
bool SetIndexed(iceberg::TableMetadata& table, int field_id, bool indexed);
// True even after the last index is removed, when sidecars may be left to delete.
bool HasEverHadIndexes(const iceberg::TableMetadata& table);

// The folder of all of the table's indexes, and the subfolder of one column's index.
std::string IndexesFolder(const iceberg::TableMetadata& table);
std::string IndexFolder(const iceberg::TableMetadata& table, int field_id);

}  // namespace meltrun::table
