#pragma once

#include "iceberg/predicate.h"
#include "optimize/clean/policy.h"
#include "table/table.h"

// Commits that take things out of the current snapshot, without reading or deleting a file.
// In a dry run, each only tells what it would do.
namespace meltrun::optimize {

// Those that apply to no data file. Returns their number.
int64_t DropDanglingDeletes(table::Table& table, bool dry_run);

// Returns how many small manifests it merged. It leaves a few alone.
int64_t MergeManifests(table::Table& table, bool dry_run);

// Returns the data files that it removed: those whose partition or statistics prove all of their rows too old.
std::vector<iceberg::FilePtr> ExpireData(table::Table& table, const DataExpiry& expiry, bool dry_run);

// Holds for the rows that must stay. Throws if the field is absent or cannot hold times.
iceberg::Predicate IsRetained(const iceberg::TableMetadata& table, const DataExpiry& expiry, int64_t cutoff_ms);

}  // namespace meltrun::optimize
