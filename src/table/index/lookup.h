#pragma once

#include <set>
#include <string>
#include <vector>

#include "table/read/plan.h"

namespace meltrun::table {

// The files and rows that a query has to read, after pruning by the table's statistics and then by its indexes.
struct ScanPlan {
  std::vector<FileTask> tasks;
  int64_t data_files_total = 0;  // In the snapshot, before any pruning.

  std::set<std::string> indexes;  // The names of the columns whose index was searched.
  int64_t files_pruned_by_index = 0;
  int64_t files_unindexed = 0;  // Files that are read whole because they have no sidecar.

  // `filter` is bound to `row`. An index that cannot be read is ignored.
  static ScanPlan Of(const Table& table, const iceberg::Snapshot* snapshot, const iceberg::Predicate& filter,
                     const iceberg::Type& row);
  // The number of tasks that read a stored file, and not uncommitted rows.
  int64_t data_files_read() const { return std::ranges::count(tasks, nullptr, &FileTask::contents); }
};

}  // namespace meltrun::table
