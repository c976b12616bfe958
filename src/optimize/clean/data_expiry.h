#pragma once

#include <optional>
#include <string>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "optimize/clean/policy.h"

// Which data files are too old. It reads and writes nothing.
namespace meltrun::optimize {

struct ExpiredData {
  std::vector<iceberg::FilePtr> files;  // Their partition or statistics prove all of their rows too old.
  std::optional<std::string> notice;    // Why others may be too old, and stay.
};

// Throws if the field is absent or cannot hold times.
ExpiredData PlanDataExpiry(const iceberg::TableMetadata& table, const std::vector<iceberg::FilePtr>& files,
                           const DataExpiry& expiry, int64_t now_ms);

// Notes in `next` when the table's rows last changed, if it is losing the snapshot that tells.
void KeepLastWriteTime(const iceberg::TableMetadata& table, iceberg::TableMetadata& next);

}  // namespace meltrun::optimize
