#pragma once

#include <functional>
#include <vector>

#include "base/extent.h"
#include "base/row_cursor.h"
#include "parquet/footer.h"

namespace meltrun::parquet {

// A filter by which a reader skips row groups and pages, using their statistics.
struct Pruning {
  std::vector<int> leaves;  // The leaf columns that the filter tests. If empty, nothing is skipped.
  // Given the statistics of each of `leaves` for some rows, returns whether any of those rows may pass the filter.
  std::function<bool(const std::vector<Statistics>&)> may_match;
  std::vector<int> sought;  // The `leaves` that are tested for equality, whose Bloom filters are worth reading.
};

// One data page, as a file's page index describes it.
struct Page {
  RowRange rows;
  Extent extent;
  Statistics statistics;
};

// Returns the data pages of a column chunk, from its offset index. They have statistics if `column_index` is not null.
std::vector<Page> ParsePages(const Footer& footer, int row_group, int leaf, const BufferPtr& offset_index,
                             const BufferPtr& column_index);

// Returns the rows of a row group that may pass the filter. `pages` has, for each of pruning.leaves, the pages that
// cover the row group.
std::vector<RowRange> MatchingRows(const std::vector<std::vector<Page>>& pages, const Pruning& pruning);

// Returns the intersection of two lists of ranges. Each list must be ascending and free of overlaps.
std::vector<RowRange> CommonRows(std::span<const RowRange> some, std::span<const RowRange> others);

}  // namespace meltrun::parquet
