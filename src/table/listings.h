#pragma once

#include "table/table.h"

// Lists a table's snapshots and files, for the commands, the API and SQL. Each list is a JSON array of objects.
namespace meltrun::table {

// The table's snapshots, oldest first.
Json SnapshotListing(const iceberg::TableMetadata& table);
// The data files of the current snapshot, and then its delete files.
Json FileListing(const Table& table);

}  // namespace meltrun::table
