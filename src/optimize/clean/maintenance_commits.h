#pragma once

#include "optimize/clean/data_expiry.h"
#include "table/table.h"

// Cleaning steps that each commit a new snapshot, and delete no file from the store. In a dry run, each returns what it
// would do and commits nothing.
namespace meltrun::optimize {

// Removes the delete files that apply to no data file, and returns their number.
int64_t DropDanglingDeletes(table::Table& table, bool dry_run);

// Merges the small manifests if there are enough to be worth a commit, and returns how many were merged.
int64_t MergeManifests(table::Table& table, bool dry_run);

// Removes the data files that are too old, as PlanDataExpiry finds them.
ExpiredData ExpireData(table::Table& table, const DataExpiry& expiry, bool dry_run);

}  // namespace meltrun::optimize
