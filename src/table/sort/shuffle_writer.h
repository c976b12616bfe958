#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/sort/row_order.h"
#include "table/sort/row_permutation.h"
#include "table/sort/sorter.h"
#include "table/sort/z_curve.h"

namespace meltrun::table {

// The shuffle stage of a sort that is divided among tasks. It assigns each row to a part (a range of the sort order),
// and writes one file for each part. Rows keep their order within a part. All writers with the same SortDivision choose
// the same ranges.
class ShuffleWriter {
 public:
  // `row` is the type of the rows to come, and `sorting.division` must be set. `on_step` is called often, and may throw
  // to cancel.
  ShuffleWriter(const Table& table, iceberg::Partition partition, iceberg::Type row, const Sorting& sorting,
                const std::function<void()>& on_step);

  void Write(const BatchPtr& batch);
  // Writes and returns the files. Records the order of the written rows in `places`, and appends each file's part to
  // `parts`.
  std::vector<iceberg::DataFile> Finish(RowPermutation::Recorder& places, std::vector<size_t>& parts);

 private:
  const Table& table_;
  const iceberg::Partition partition_;
  const iceberg::Type row_;
  const RowOrder order_;
  const double task_fraction_;
  std::optional<ZCurve> curve_;
  // Where each part after the first begins: a sort key for a linear order, or a cell for a Z-order.
  std::vector<std::string> first_keys_;
  std::vector<size_t> first_cells_;
  Sorter sorter_;
  int64_t rows_ = 0;
  std::vector<int64_t> rows_by_part_;
};

}  // namespace meltrun::table
