#pragma once

#include <span>
#include <vector>

#include "table/table.h"

namespace meltrun::table {

// A new data file, and which rows of the input it holds.
struct WrittenFile {
  iceberg::DataFile file;
  std::vector<int32_t> rows;  // For each position in the file, the row's index in the input.
};

// The indexes of the rows of a batch that belong to one partition.
struct PartitionRows {
  iceberg::Partition partition;
  std::vector<int32_t> rows;
};

// Groups the rows of `batch` at the indexes `rows` by the table's current partition spec. `row` is the batch's type.
std::vector<PartitionRows> GroupByPartition(const iceberg::TableMetadata& table, const iceberg::Type& row,
                                            const arrow::RecordBatch& batch, std::span<const int32_t> rows);

// Writes the rows of `all` at the ascending indexes `rows` as data files. Each partition gets one file, however the
// rows are interleaved, or more files if it exceeds `target_bytes` (0 for the table's target).
std::vector<WrittenFile> WritePartitioned(const Environment& environment, const iceberg::TableMetadata& table,
                                          const iceberg::Type& row, Batches all, std::span<const int32_t> rows,
                                          int64_t target_bytes = 0);

}  // namespace meltrun::table
