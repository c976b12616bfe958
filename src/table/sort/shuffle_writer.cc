#include "table/sort/shuffle_writer.h"

#include <absl/strings/str_join.h>
#include <arrow/builder.h>

#include <algorithm>

#include "table/sort/key_sample.h"
#include "table/write/file_writer.h"

namespace meltrun::table {
namespace {

// The values that cut a sample into equal parts.
template <class T>
std::vector<T> Quantiles(std::vector<T> values, size_t parts) {
  std::ranges::sort(values);
  std::vector<T> cuts;
  for (size_t part = 1; part < parts && !values.empty(); ++part) cuts.push_back(values[part * values.size() / parts]);
  return cuts;
}

std::vector<size_t> CellsOf(const KeySample& sample, size_t fields, const ZCurve& curve) {
  std::vector<SortKeys> keys(fields);
  for (size_t field = 0; field < fields; ++field) {
    arrow::BinaryBuilder builder;
    for (const std::vector<std::string>& row : sample) Check(builder.Append(row.at(field)));
    Check(builder.Finish(&keys[field]));
  }
  return {std::from_range, curve.PositionsOf(keys) | std::views::transform(std::bind_front(&ZCurve::CellAt, &curve))};
}

}  // namespace

ShuffleWriter::ShuffleWriter(const Table& table, iceberg::Partition partition, iceberg::Type row,
                             const Sorting& sorting, const std::function<void()>& on_step)
    : table_(table),
      partition_(std::move(partition)),
      row_(std::move(row)),
      order_(sorting.order),
      task_fraction_(std::clamp(sorting.division->task_fraction, 0.0, 0.999)),
      sorter_(*table.environment().spill, table.environment().memory_bytes / 4 / table.environment().pool.size(),
              on_step),
      rows_by_part_(sorting.division->parts) {
  const auto& [sample, files, parts, at] = *sorting.division;
  if (order_.is_z) {
    curve_.emplace(sample, order_.fields.size(), files);
    first_cells_ = Quantiles(CellsOf(sample, order_.fields.size(), *curve_), parts);
    return;
  }
  for (const std::vector<std::string>& keys : sample) first_keys_.push_back(absl::StrJoin(keys, ""));
  first_keys_ = Quantiles(std::move(first_keys_), parts);
}

void ShuffleWriter::Write(const BatchPtr& batch) {
  std::vector<uint64_t> parts;
  const auto assign = [&](const auto& firsts, auto value) {
    uint64_t part = std::upper_bound(firsts.begin(), firsts.end(), value) - firsts.begin();
    // A value that begins several parts is spread over them by task, so equal rows still keep their order.
    if (part > 1 && firsts[part - 2] == value) {
      const uint64_t first = 1 + (std::lower_bound(firsts.begin(), firsts.end(), value) - firsts.begin());
      part = first + static_cast<uint64_t>(task_fraction_ * static_cast<double>(part - first + 1));
    }
    ++rows_by_part_[parts.emplace_back(part)];
  };
  if (curve_) {
    for (const uint64_t position : curve_->PositionsOf(KeysOfEachField(*batch, row_, order_)))
      assign(first_cells_, curve_->CellAt(position));
  } else {
    const SortKeys keys = SortKeysOf(*batch, row_, order_.fields);
    for (int64_t row = 0; row < batch->num_rows(); ++row) assign(first_keys_, keys->GetView(row));
  }
  sorter_.Add(batch, SortKeysOf(parts, std::exchange(rows_, rows_ + batch->num_rows())));
}

std::vector<iceberg::DataFile> ShuffleWriter::Finish(RowPermutation::Recorder& places, std::vector<size_t>& parts) {
  if (rows_ == 0) return {};
  FileWriter writer(table_.environment(), table_.metadata(), {row_, {.partition = partition_}, INT64_MAX, "-part"});
  size_t part = 0;
  sorter_.Drain([&](const BatchPtr& batch, const arrow::BinaryArray& keys) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) places.Next(NumberIn(keys.GetView(row)));
    for (int64_t row = 0; row < batch->num_rows();) {
      while (rows_by_part_.at(part) == 0) ++part;
      const BatchPtr slice = SliceOf(batch, row, rows_by_part_[part]);
      writer.Write(slice);
      row += slice->num_rows();
      rows_by_part_[part] -= slice->num_rows();
      if (rows_by_part_[part] > 0) continue;
      writer.EndFile();
      parts.push_back(part);
    }
  });
  return writer.Finish();
}

}  // namespace meltrun::table
