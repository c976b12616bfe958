#pragma once

#include <string>
#include <vector>

#include "iceberg/metadata.h"

// Which columns have a secondary index, and where its sidecars lie.
namespace meltrun::table {

// Throws a usage error unless `name` is a column of `row` that can have one.
iceberg::FieldPath IndexableColumn(const iceberg::Type& row, std::string_view name);

// Those that are declared and are columns of `row`.
std::vector<iceberg::FieldPath> IndexedColumns(const iceberg::TableMetadata& table, const iceberg::Type& row);
// Tells whether that changed anything.
bool SetIndexed(iceberg::TableMetadata& table, int field_id, bool indexed);
bool HasEverHadIndexes(const iceberg::TableMetadata& table);

std::string IndexesFolder(const iceberg::TableMetadata& table);
std::string IndexFolder(const iceberg::TableMetadata& table, int field_id);

}  // namespace meltrun::table
