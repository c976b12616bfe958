#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/extent.h"
#include "base/row_cursor.h"
#include "parquet/footer.h"

namespace meltrun::parquet {

// Skipping rows by their statistics.
struct Pruning {
  std::vector<int> leaves;  // The columns that decide. With none, nothing is skipped.
  // Is given the statistics of each of them for some rows.
  std::function<bool(const std::vector<Statistics>&)> may_match;
  std::vector<int> sought;  // Those of the leaves in which single values are looked for, so Bloom filters can help.
};

struct Page {
  RowRange rows;
  Extent extent;
  Statistics statistics;
};

// The data pages of a column chunk, from its offset index, and with statistics if `column_index` is not null.
std::vector<Page> ParsePages(const Footer& footer, int row_group, int leaf, const BufferPtr& offset_index,
                             const BufferPtr& column_index);

// The parts of a row group that may match. `pages` has for each deciding column pages that cover the group.
std::vector<RowRange> MatchingRows(const std::vector<std::vector<Page>>& pages, const Pruning& pruning);

// The rows that are in both. Each is ascending and has no overlaps.
std::vector<RowRange> CommonRows(std::span<const RowRange> some, std::span<const RowRange> others);

}  // namespace meltrun::parquet
