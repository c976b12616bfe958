#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/index/coverage.h"

namespace meltrun::table {

// Writes one sidecar for some data files that have none, and for those that some small sidecars serve.
struct IndexTask {
  iceberg::Field column;
  std::vector<iceberg::FilePtr> files;
  std::vector<Coverage::Part> merged;

  // Nothing if every file is indexed, and by few enough sidecars.
  static std::optional<IndexTask> Next(const iceberg::Field& column, Coverage coverage);

  int64_t rows() const;
  // Deletes the merged sidecars, and returns the new one's size. If a file cannot be read, it throws once the others
  // are indexed. `on_step` is called often, and may throw.
  int64_t Run(const Table& table, const std::function<void()>& on_step) const;
};

// The sidecars that serve no file of the table's current snapshot, or no index. It refreshes the table.
// Without `reads_whole`, only damage to a footer is noticed.
std::vector<std::string> UnusedSidecars(Table& table, bool reads_whole);

}  // namespace meltrun::table
