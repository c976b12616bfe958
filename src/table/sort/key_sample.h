#pragma once

#include <functional>
#include <vector>

#include "table/read/plan.h"
#include "table/sort/row_order.h"
#include "table/sort/sort_keys.h"

namespace meltrun::table {

// Returns the batch's sort keys for each field of `order` separately. `row` is the batch's type.
std::vector<SortKeys> KeysOfEachField(const arrow::RecordBatch& batch, const iceberg::Type& row, const RowOrder& order);

// Samples the sort keys of about `rows` rows of `inputs`, or of fewer if they would take more than `bytes_max`. The
// same inputs give the same sample. `on_step` is called often, and may throw to cancel.
KeySample SampleKeys(const Table& table, const std::vector<FileTask>& inputs, const RowOrder& order, int64_t rows,
                     int64_t bytes_max, const std::function<void()>& on_step);

}  // namespace meltrun::table
