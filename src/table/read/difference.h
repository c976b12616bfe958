#pragma once

#include "table/read/plan.h"

namespace meltrun::table {

// Returns tasks that read the rows which `snapshot` has and `other` lacks. Rows are told apart by their files and
// positions, so one that a rewrite has moved counts too. Either snapshot may be null, and then has no rows.
std::vector<FileTask> RowsOnlyIn(const Table& table, const iceberg::Snapshot* snapshot, const iceberg::Snapshot* other);

}  // namespace meltrun::table
