#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/index/coverage.h"

namespace meltrun::table {

// The work of writing one sidecar of a secondary index. It indexes some new data files, and absorbs small sidecars.
struct IndexTask {
  iceberg::Field column;
  std::vector<iceberg::FilePtr> files;  // Data files that have no sidecar yet.
  std::vector<Coverage::Part> merged;   // Sidecars whose entries are copied into the new one.

  // Plans the next task for a column. Returns nullopt if every file is indexed, and by few enough sidecars.
  static std::optional<IndexTask> Next(const iceberg::Field& column, Coverage coverage);

  // The number of rows that the new sidecar will describe.
  int64_t rows() const;
  // Writes the sidecar, deletes the merged ones, and returns the bytes written. If a data file cannot be read, the
  // others are indexed and then this throws. `on_step` is called often, and may throw to cancel.
  int64_t Run(const Table& table, const std::function<void()>& on_step) const;
};

// Returns the sidecars that are damaged, belong to no declared index, or serve no file of the current snapshot.
// Refreshes the table. Without `reads_whole`, only damage to a sidecar's footer is detected.
std::vector<std::string> UnusedSidecars(Table& table, bool reads_whole);

}  // namespace meltrun::table
