#include "table/read/key_grid.h"

#include <algorithm>

namespace meltrun::table {
namespace {

// Without branches, so that it compiles to vector instructions. A row that is outside stays so.
template <class Word>
void StepAlong(const Word* __restrict values, Word lowest, Word count, uint32_t stride, uint32_t outside,
               uint32_t* __restrict cells, size_t rows) {
  for (size_t row = 0; row < rows; ++row) {
    const Word offset = values[row] - lowest;
    const uint32_t step = static_cast<uint32_t>(offset) * stride;
    cells[row] = std::min(cells[row] + (offset < count ? step : outside), outside);
  }
}

}  // namespace

void KeyGrid::Bounds::Cover(const arrow::Array& column) {
  const auto cover = [&](const auto* values) {
    const auto [least, most] = std::ranges::minmax(std::span(values, column.length()));
    lowest = std::min<int64_t>(lowest, least);
    highest = std::max<int64_t>(highest, most);
  };
  if (column.length() == 0) return;
  if (column.type()->byte_width() == 4) return cover(column.data()->GetValues<int32_t>(1));
  cover(column.data()->GetValues<int64_t>(1));
}

KeyGrid KeyGrid::Over(std::vector<Bounds> columns, int64_t cells_max) {
  Int128 cells = 1;
  for (const auto [lowest, highest] : columns) {
    cells *= Int128{highest} - lowest + 1;
    if (cells <= 0 || cells > std::min<int64_t>(cells_max, INT32_MAX)) return {};
  }
  KeyGrid grid;
  grid.columns_ = std::move(columns);
  grid.cells_ = static_cast<uint32_t>(cells);
  return grid;
}

std::vector<uint32_t> KeyGrid::CellsOf(const arrow::ArrayVector& columns) const {
  std::vector<uint32_t> cells(columns.at(0)->length());
  uint32_t stride = cells_;
  for (const auto& [column, bounds] : std::views::zip(columns, columns_)) {
    const auto count = static_cast<uint32_t>(bounds.highest - bounds.lowest + 1);
    stride /= count;
    const auto step = [&]<class Word>(const Word* values) {
      StepAlong<Word>(values, bounds.lowest, count, stride, cells_, cells.data(), cells.size());
    };
    if (column->type()->byte_width() == 4) {
      step(column->data()->GetValues<uint32_t>(1));
    } else {
      step(column->data()->GetValues<uint64_t>(1));
    }
    if (column->null_count() == 0) continue;
    for (int64_t row = 0; row < column->length(); ++row) {
      if (column->IsNull(row)) cells[row] = cells_;
    }
  }
  return cells;
}

}  // namespace meltrun::table
