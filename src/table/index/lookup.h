#pragma once

#include <set>
#include <string>
#include <vector>

#include "table/read/plan.h"

namespace meltrun::table {

// What a query has to read, by the table's statistics and then by its indexes.
struct ScanPlan {
  std::vector<FileTask> tasks;
  int64_t data_files_total = 0;

  std::set<std::string> indexes;  // The columns whose index was asked.
  int64_t files_pruned_by_index = 0;
  int64_t files_unindexed = 0;  // Those that are read whole for want of a sidecar.

  // `filter` is bound to `row`. No failure of an index is an error.
  static ScanPlan Of(const Table& table, const iceberg::Snapshot* snapshot, const iceberg::Predicate& filter,
                     const iceberg::Type& row);
};

}  // namespace meltrun::table
