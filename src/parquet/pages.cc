#include "parquet/pages.h"

#include <parquet/metadata.h>
#include <parquet/page_index.h>

#include "base/error.h"

namespace meltrun::parquet {
namespace {

namespace pq = ::parquet;

void AddStatistics(const pq::ColumnDescriptor& column, const pq::ColumnIndex& index, std::vector<Page>& pages) {
  if (index.null_pages().size() != pages.size()) throw Error("the page index is damaged");
  for (size_t i = 0; i < pages.size(); ++i) {
    Statistics& statistics = pages[i].statistics;
    if (index.has_null_counts() && index.null_counts()[i] >= 0) statistics.nulls = index.null_counts()[i];
    // Some writers call a page null when they merely have no bounds for it, so only the count is believed.
    if (!index.null_pages()[i])
      statistics.SetBounds(column, index.encoded_min_values()[i], index.encoded_max_values()[i]);
  }
}

}  // namespace

std::vector<Page> ParsePages(const Footer& footer, int row_group, int leaf, const BufferPtr& offset_index,
                             const BufferPtr& column_index) {
  const RowGroup& group = footer.row_groups()[row_group];
  const pq::ReaderProperties& properties = pq::default_reader_properties();
  const auto offsets = pq::OffsetIndex::Make(offset_index->data(), offset_index->size(), properties);
  const std::vector<pq::PageLocation>& locations = offsets->page_locations();
  if (locations.empty() || locations[0].first_row_index != 0) throw Error("the page index is damaged");
  std::vector<Page> pages;
  for (size_t i = 0; i < locations.size(); ++i) {
    const int64_t begin = locations[i].first_row_index;
    const int64_t end = i + 1 < locations.size() ? locations[i + 1].first_row_index : group.rows;
    if (end < begin || end > group.rows) throw Error("the page index is damaged");
    pages.push_back({{group.first_row + begin, group.first_row + end},
                     {locations[i].offset, locations[i].compressed_page_size},
                     {.values = end - begin}});
  }
  if (column_index) {
    const pq::ColumnDescriptor& column = *footer.metadata()->schema()->Column(leaf);
    AddStatistics(column, *pq::ColumnIndex::Make(column, column_index->data(), column_index->size(), properties),
                  pages);
  }
  return pages;
}

std::vector<RowRange> MatchingRows(const std::vector<std::vector<Page>>& pages, const Pruning& pruning) {
  std::vector<RowRange> matching;
  std::vector<size_t> current(pages.size());
  std::vector<Statistics> statistics(pages.size());
  // Columns break their pages at different rows, so each step reaches to the next break of any.
  for (int64_t begin = pages[0].front().rows.begin, end = 0; begin < pages[0].back().rows.end; begin = end) {
    end = INT64_MAX;
    for (size_t column = 0; column < pages.size(); ++column) {
      while (pages[column][current[column]].rows.end <= begin) ++current[column];
      const Page& page = pages[column][current[column]];
      statistics[column] = page.statistics;
      end = std::min(end, page.rows.end);
    }
    if (!pruning.may_match(statistics)) continue;
    if (matching.empty() || matching.back().end != begin) matching.push_back({begin, end});
    matching.back().end = end;
  }
  return matching;
}

std::vector<RowRange> CommonRows(std::span<const RowRange> some, std::span<const RowRange> others) {
  std::vector<RowRange> common;
  for (size_t i = 0, j = 0; i < some.size() && j < others.size(); ++(some[i].end < others[j].end ? i : j)) {
    const RowRange both{std::max(some[i].begin, others[j].begin), std::min(some[i].end, others[j].end)};
    if (both.size() > 0) common.push_back(both);
  }
  return common;
}

}  // namespace meltrun::parquet
