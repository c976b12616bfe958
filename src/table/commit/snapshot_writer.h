#pragma once

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

// Writes the manifests and the manifest list for the snapshot that results from applying `change` to the table's
// current one, and adds their locations to `change.transient`. Does not commit.
iceberg::Snapshot WriteSnapshot(const Table& table, Change& change);

// How many of the current snapshot's manifests `Change::merges_manifests` would merge.
int64_t MergeableManifests(const Table& table);

}  // namespace meltrun::table
