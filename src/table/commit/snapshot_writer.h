#pragma once

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

// Writes the manifests and the manifest list of the snapshot that `change` makes of the table's current one.
// Their locations are added to `change.transient`.
iceberg::Snapshot WriteSnapshot(const Table& table, Change& change);

// How many of the current snapshot's manifests `Change::merges_manifests` would merge.
int64_t MergeableManifests(const Table& table);

}  // namespace meltrun::table
