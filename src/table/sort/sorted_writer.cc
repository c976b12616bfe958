#include "table/sort/sorted_writer.h"

#include "iceberg/arrow_types.h"
#include "table/sort/key_sample.h"
#include "table/write/file_writer.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Cuts the sorted rows into files that end where cells do. A large cell makes several files. Where the columns of a
// curve go together, some of its cells are nearly empty, and join the next.
class FileCutter {
 public:
  FileCutter(std::span<const int64_t> rows_by_cell, int64_t rows, bool joins_cells)
      : cells_(rows_by_cell), rows_in_cells_(rows), joins_cells_(joins_cells) {}

  int64_t RowsOfNextFile(int64_t ideal) {
    if (opened_ == 0) {
      while (!cells_.empty() &&
             (opened_ == 0 || (joins_cells_ && (2 * opened_ < ideal || 3 * rows_in_cells_ < ideal)))) {
        opened_ += cells_.front();
        rows_in_cells_ -= cells_.front();
        cells_ = cells_.subspan(1);
      }
    }
    const int64_t rows = opened_ / std::max<int64_t>(1, (opened_ + ideal / 2) / ideal);
    opened_ -= rows;
    return rows;
  }

 private:
  std::span<const int64_t> cells_;
  int64_t rows_in_cells_;
  bool joins_cells_;
  int64_t opened_ = 0;  // Rows that have left their cells, and are in no file yet.
};

}  // namespace

int64_t FilesFor(const std::vector<FileTask>& inputs, int64_t file_bytes) {
  return 1 + std::max<int64_t>(0, LiveBytesOf(inputs) - 1) / file_bytes;
}

SortedWriter::SortedWriter(const Table& table, const std::vector<FileTask>& inputs, Type row, Sorting sorting,
                           int64_t file_bytes, const std::function<void()>& on_step)
    : table_(table),
      partition_(inputs.at(0).file->partition),
      row_(std::move(row)),
      sorting_(std::move(sorting)),
      file_bytes_(file_bytes),
      files_(FilesFor(inputs, file_bytes)),
      sorter_(*table.environment().spill, table.environment().memory_bytes / 4 / table.environment().pool.size(),
              on_step) {
  if (!sorting_.order.is_z) return;
  const size_t fields = sorting_.order.fields.size();
  if (sorting_.division) {
    curve_.emplace(sorting_.division->sample, fields, sorting_.division->files);
    return;
  }
  const int64_t sample_bytes = table.environment().memory_bytes / 16 / table.environment().pool.size();
  files_ =
      curve_.emplace(SampleKeys(table, inputs, sorting_.order, 32'768, sample_bytes, on_step), fields, files_).cells();
}

// Counts the nulls, the NaNs and the other values of `null_split_field` as cells, in their sort order.
void SortedWriter::CountPlainCells(const arrow::RecordBatch& batch) {
  rows_by_cell_.resize(5);
  int64_t& others = rows_by_cell_[2] += batch.num_rows();
  if (!sorting_.null_split_field) return;
  const SortField& field = sorting_.order.fields.at(*sorting_.null_split_field);
  const ArrayPtr column = ColumnAt(batch, PathOf(row_, field.source_id));
  const int64_t nans = CountNans(*column);
  rows_by_cell_[field.nulls_first ? 0 : 4] += column->null_count();
  rows_by_cell_[field.descending ? 1 : 3] += nans;
  others -= column->null_count() + nans;
}

void SortedWriter::Write(const BatchPtr& batch) {
  const int64_t first = std::exchange(rows_, rows_ + batch->num_rows());
  if (!curve_) {
    CountPlainCells(*batch);
    return sorter_.Add(batch, SortKeysOf(*batch, row_, sorting_.order.fields, first));
  }
  const std::vector<uint64_t> positions = curve_->PositionsOf(KeysOfEachField(*batch, row_, sorting_.order));
  for (const uint64_t position : positions) {
    const size_t cell = curve_->CellAt(position);
    if (cell >= rows_by_cell_.size()) rows_by_cell_.resize(cell + 1);
    ++rows_by_cell_[cell];
  }
  sorter_.Add(batch, SortKeysOf(positions, first));
}

std::vector<DataFile> SortedWriter::Finish(RowPermutation::Recorder& places) {
  if (rows_ == 0) return {};
  const RowOrder& order = sorting_.order;
  DataFile prototype{.partition = partition_};
  if (!order.is_z) prototype.sort_order_id = FindSortOrder(table_.metadata(), order.fields);
  // In another order the rows may take far more than they did, which only the first file shows.
  FileWriter writer(table_.environment(), table_.metadata(),
                    {row_, prototype, 4 * file_bytes_, SortedFileSuffix(order, sorting_.state), order.SourceIds()});
  FileCutter cutter(rows_by_cell_, rows_, order.is_z);
  int64_t rows_left = cutter.RowsOfNextFile(1 + (rows_ - 1) / files_);
  int64_t rows_written = 0;
  sorter_.Drain([&](const BatchPtr& batch, const arrow::BinaryArray& keys) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) places.Next(NumberIn(keys.GetView(row)));
    for (int64_t row = 0; row < batch->num_rows();) {
      const BatchPtr part = SliceOf(batch, row, rows_left);
      writer.Write(part);
      row += part->num_rows();
      rows_written += part->num_rows();
      rows_left -= part->num_rows();
      if (rows_left > 0) continue;
      writer.EndFile();
      rows_left =
          cutter.RowsOfNextFile(1 + static_cast<int64_t>(Int128{file_bytes_} * rows_written / writer.bytes_written()));
    }
  });
  return writer.Finish();
}

}  // namespace meltrun::table
