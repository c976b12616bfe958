#pragma once

#include <span>
#include <vector>

#include "table/table.h"

namespace meltrun::table {

struct WrittenFile {
  iceberg::DataFile file;
  std::vector<int32_t> rows;  // For each of its positions, the number of its row.
};

struct PartitionRows {
  iceberg::Partition partition;
  std::vector<int32_t> rows;
};

// Groups the chosen `rows` of `batch`, which is of type `row`, under the table's current spec.
std::vector<PartitionRows> GroupByPartition(const iceberg::TableMetadata& table, const iceberg::Type& row,
                                            const arrow::RecordBatch& batch, std::span<const int32_t> rows);

// Writes the chosen `rows`, which ascend, in those groups. Each partition gets one file however the rows are
// interleaved, or more past `target_bytes` (0 for the table's target).
std::vector<WrittenFile> WritePartitioned(const Environment& environment, const iceberg::TableMetadata& table,
                                          const iceberg::Type& row, Batches all, std::span<const int32_t> rows,
                                          int64_t target_bytes = 0);

}  // namespace meltrun::table
