#pragma once

#include <functional>
#include <vector>

#include "table/commit/change.h"
#include "table/read/plan.h"

namespace meltrun::table {

// Copies the live rows of `inputs`, which share a partition, into new files of `target`'s current schema and spec.
// Columns go by name, and row lineage is kept. It writes files and nothing else. `on_rows` hears of the rows read.
std::vector<iceberg::DataFile> RewriteFiles(const Table& table, const std::vector<FileTask>& inputs,
                                            const iceberg::TableMetadata& target, int64_t target_bytes,
                                            const std::function<void(int64_t)>& on_rows = {});

// Makes `change` swap `inputs` for `outputs`, which were read from the snapshot with that sequence number.
// Delete files that then apply to nothing go too.
void SwapFiles(const Table& table, const std::vector<FileTask>& inputs, const std::vector<iceberg::DataFile>& outputs,
               int64_t sequence_number, Change& change);

}  // namespace meltrun::table
