#pragma once

#include "table/commit/change.h"
#include "table/table.h"

namespace meltrun::table {

// Writes the manifests and the manifest list of the snapshot that `change` makes of the table's current one.
// Their locations are added to `change.transient`.
iceberg::Snapshot WriteSnapshot(const Table& table, Change& change);

}  // namespace meltrun::table
