#pragma once

#include <map>
#include <vector>

#include "table/index/sidecar.h"
#include "table/table.h"

namespace meltrun::table {

// For one indexed column, which sidecar serves each of some data files. The index's folder is the only record of its
// sidecars, so they are added and deleted without a commit.
struct Coverage {
  // A sidecar with the data files that it serves.
  struct Part {
    Sidecar sidecar;
    std::map<size_t, iceberg::FilePtr> files;  // By their index in the sidecar. Never empty.
    int64_t rows = 0;                          // The total of those files.
  };

  std::vector<Part> parts;                  // In ascending order of rows.
  std::vector<iceberg::FilePtr> unindexed;  // The files that no sidecar describes.

  // Lists the index's folder and reads each sidecar's footer. Only lookups set `uses_cache`, as maintenance must
  // notice a sidecar that is damaged in the store.
  static Coverage Of(const Table& table, const iceberg::Field& column, const std::vector<iceberg::FilePtr>& files,
                     bool uses_cache = false);
};

}  // namespace meltrun::table
