#pragma once

#include "optimize/clean/data_expiry.h"
#include "table/table.h"

// Commits that take things out of the current snapshot, without deleting a file.
// In a dry run, each only tells what it would do.
namespace meltrun::optimize {

// Those that apply to no data file. Returns their number.
int64_t DropDanglingDeletes(table::Table& table, bool dry_run);

// Returns how many small manifests it merged. It leaves a few alone.
int64_t MergeManifests(table::Table& table, bool dry_run);

// Removes the data files that are too old, as PlanDataExpiry finds them.
ExpiredData ExpireData(table::Table& table, const DataExpiry& expiry, bool dry_run);

}  // namespace meltrun::optimize
