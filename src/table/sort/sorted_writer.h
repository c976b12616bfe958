#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "table/read/plan.h"
#include "table/sort/row_order.h"
#include "table/sort/row_permutation.h"
#include "table/sort/sorter.h"
#include "table/sort/z_curve.h"

namespace meltrun::table {

// Estimates how many files of `file_bytes` the live rows of `inputs` will fill. At least 1.
int64_t FilesFor(const std::vector<FileTask>& inputs, int64_t file_bytes);

// Sorts the live rows of some files of one partition, and writes them as files of about equal size.
class SortedWriter {
 public:
  // `row` is the type of the rows to come. For a Z-order this samples the `inputs`, unless `sorting.division` has a
  // sample. `on_step` is called often, and may throw to cancel.
  SortedWriter(const Table& table, const std::vector<FileTask>& inputs, iceberg::Type row, Sorting sorting,
               int64_t file_bytes, const std::function<void()>& on_step);

  void Write(const BatchPtr& batch);
  // Writes and returns the files, and records in `places` the order in which the rows were written.
  std::vector<iceberg::DataFile> Finish(RowPermutation::Recorder& places);

 private:
  void CountPlainCells(const arrow::RecordBatch& batch);

  const Table& table_;
  const iceberg::Partition partition_;
  const iceberg::Type row_;
  const Sorting sorting_;
  const int64_t file_bytes_;
  int64_t files_;  // The expected number of output files.
  std::optional<ZCurve> curve_;
  Sorter sorter_;
  int64_t rows_ = 0;
  // Files end at cell boundaries. A cell is one of the Z curve's or, in a linear order, the nulls, the NaNs or the
  // other values of Sorting::null_split_field.
  std::vector<int64_t> rows_by_cell_;
};

}  // namespace meltrun::table
