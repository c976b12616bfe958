#pragma once

#include <map>
#include <vector>

#include "table/index/sidecar.h"
#include "table/table.h"

namespace meltrun::table {

// Which sidecar of one index serves each of some data files. The folder is the only record of them, so sidecars come
// and go without a commit.
struct Coverage {
  struct Part {
    Sidecar sidecar;
    std::map<size_t, iceberg::FilePtr> files;  // By their index in the sidecar. Never empty.
    int64_t rows = 0;
  };

  std::vector<Part> parts;  // Those with the fewest rows first.
  std::vector<iceberg::FilePtr> unindexed;

  static Coverage Of(const Table& table, const iceberg::Field& column, const std::vector<iceberg::FilePtr>& files);
};

}  // namespace meltrun::table
