#include "parquet/reader.h"

#include <parquet/metadata.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/units.h"
#include "parquet/arrow_reader.h"
#include "parquet/bloom.h"

namespace meltrun::parquet {
namespace {

// Small row groups are fetched together, up to about this much.
constexpr int64_t kWindowBytes = 8 * kMiB;

FetchExtents TailFirst(const BufferPtr& tail, int64_t file_size, FetchExtents fetch) {
  return [start = file_size - tail->size(), tail, fetch = std::move(fetch)](const std::vector<Extent>& extents) {
    std::vector<Extent> earlier;
    std::ranges::copy_if(extents, std::back_inserter(earlier), [&](Extent extent) { return extent.offset < start; });
    std::vector<LazyBytes> fetched = earlier.empty() ? std::vector<LazyBytes>() : fetch(earlier);
    std::vector<LazyBytes> results;
    for (size_t next = 0; const Extent extent : extents) {
      results.push_back(extent.offset < start ? std::move(fetched[next++]) : [=] {
        return Unwrap(arrow::SliceBufferSafe(tail, extent.offset - start, extent.length));
      });
    }
    return results;
  };
}

// Collects byte ranges so that they can be fetched together. The handles that Add returns are usable only after Fetch.
class FetchBatch {
 public:
  LazyBytes Add(Extent extent) {
    extents_.push_back(extent);
    return [slot = slots_.emplace_back(std::make_shared<LazyBytes>())] { return (*slot)(); };
  }
  LazyBytes Add(const std::optional<::parquet::IndexLocation>& index) {
    return index ? Add(Extent{index->offset, index->length}) : nullptr;
  }

  void Fetch(const FetchExtents& fetch) && {
    for (size_t i = 0; LazyBytes& bytes : fetch(extents_)) *slots_[i++] = std::move(bytes);
    slots_.clear();
  }

 private:
  std::vector<Extent> extents_;
  std::vector<std::shared_ptr<LazyBytes>> slots_;
};

}  // namespace

class Reader::Cursor final : public RowCursor {
 public:
  Cursor(const Reader& file, Request request) : file_(file), footer_(file.footer_), request_(std::move(request)) {
    const ::parquet::SchemaDescriptor& layout = *footer_.metadata()->schema();
    for (const int column : request_.columns) {
      std::vector<int>& own = leaves_.emplace_back();
      for (int leaf = 0; leaf < layout.num_columns(); ++leaf) {
        if (layout.GetColumnRoot(leaf) == layout.group_node()->field(column).get()) own.push_back(leaf);
      }
      is_flat_.push_back(footer_.LeafAt({&column, 1}) &&
                         IsFlat(*layout.Column(own[0]), *file.schema_->field(column)->type()));
    }
    OpenWindow();
    const auto is_known = [&](int leaf) { return footer_.KnowsDecodedBytes(window_.front().number, leaf); };
    if (!window_.empty() && std::ranges::all_of(leaves_ | std::views::join, is_known)) batch_rows_ = kBatchRowsMax;
  }

  std::optional<RowRange> Next() override {
    while (!window_.empty() && window_.front().ranges.empty()) {
      window_.pop_front();
      if (window_.empty()) OpenWindow();
    }
    if (window_.empty()) return std::nullopt;
    std::deque<RowRange>& ranges = window_.front().ranges;
    const RowRange batch{ranges.front().begin, std::min(ranges.front().end, ranges.front().begin + NextBatchRows())};
    ranges.front().begin = batch.end;
    if (ranges.front().size() == 0) ranges.pop_front();
    return batch;
  }

  ArrayPtr Read(size_t column, RowRange rows, std::span<const uint8_t> needed) override {
    ArrayPtr values = window_.front().columns[column]->Read(rows, needed);
    if (arrow::is_binary_like(values->type_id())) text_bytes_ += As<arrow::BinaryArray>(*values).total_values_length();
    return values;
  }

 private:
  struct Group {
    int number;
    RowRange rows;
    std::deque<RowRange> ranges;  // Still to be read.
    int64_t rows_that_fit;
    std::map<int, LazyBytes> offset_indexes;
    std::map<int, LazyBytes> column_indexes;
    std::map<int, LazyBytes> bloom_filters;
    std::vector<std::unique_ptr<ColumnCursor>> columns;
  };

  int64_t RowsThatFit(int row_group) const {
    Int128 bytes = 1;
    for (const int leaf : leaves_ | std::views::join)
      bytes += std::max<int64_t>(0, footer_.DecodedBytes(row_group, leaf));
    return static_cast<int64_t>(
        std::clamp<Int128>(Int128{kBatchBytes} * footer_.row_groups()[row_group].rows / bytes, 1, kBatchRowsMax));
  }

  // Batches follow what they turn out to hold. They start small if the footer may understate the size of strings.
  int64_t NextBatchRows() {
    const int64_t by_experience =
        std::min(4 * batch_rows_, batch_rows_ * kBatchBytes / (1 + std::exchange(text_bytes_, 0)));
    return batch_rows_ = std::clamp<int64_t>(by_experience, 1, window_.front().rows_that_fit);
  }

  // Takes two rounds of requests: one for the page indexes and Bloom filters, if there is a filter, and one for the
  // pages.
  void OpenWindow() {
    const std::vector<RowGroup>& groups = footer_.row_groups();
    for (int64_t bytes = 0; next_group_ < std::ssize(groups) && bytes < kWindowBytes; ++next_group_) {
      const RowRange rows{groups[next_group_].first_row, groups[next_group_].first_row + groups[next_group_].rows};
      const std::vector<RowRange> ranges =
          request_.rows.empty() ? std::vector{rows} : CommonRows({&rows, 1}, request_.rows);
      if (ranges.empty() || !IsWanted(next_group_)) continue;
      window_.push_back({next_group_, rows, {std::from_range, ranges}, RowsThatFit(next_group_)});
      for (const int leaf : leaves_ | std::views::join) bytes += footer_.ChunkExtent(next_group_, leaf).length;
    }
    if (!request_.pruning.leaves.empty()) {
      FetchBatch indexes;
      for (Group& group : window_) RequestIndexes(group, indexes);
      std::move(indexes).Fetch(file_.fetch_);
      for (Group& group : window_) PrunePages(group);
    }
    FetchBatch pages;
    for (Group& group : window_) {
      for (size_t i = 0; i < leaves_.size() && !group.ranges.empty(); ++i)
        group.columns.push_back(OpenColumn(group, i, pages));
    }
    std::move(pages).Fetch(file_.fetch_);
  }

  bool IsWanted(int number) const {
    const RowGroup& group = footer_.row_groups()[number];
    if (group.rows <= 0 || group.offset < request_.starts.offset || group.offset >= request_.starts.end()) return false;
    return MayMatch(number, {});
  }

  bool MayMatch(int row_group, const std::map<int, LazyBytes>& bloom_filters) const {
    std::vector<Statistics> statistics;
    for (const int leaf : request_.pruning.leaves) {
      statistics.push_back(footer_.ChunkStatistics(row_group, leaf));
      if (bloom_filters.contains(leaf))
        statistics.back().may_hold = ParseBloomFilter(footer_, leaf, bloom_filters.at(leaf)());
    }
    return statistics.empty() || request_.pruning.may_match(statistics);
  }

  void RequestIndexes(Group& group, FetchBatch& batch) const {
    const auto chunks = footer_.metadata()->RowGroup(group.number);
    for (const int leaf : request_.pruning.leaves) {
      group.column_indexes[leaf] = batch.Add(chunks->ColumnChunk(leaf)->GetColumnIndexLocation());
      group.offset_indexes[leaf] = batch.Add(chunks->ColumnChunk(leaf)->GetOffsetIndexLocation());
    }
    for (const int leaf : request_.pruning.sought) {
      if (const auto extent = BloomFilterExtent(footer_, group.number, leaf))
        group.bloom_filters[leaf] = batch.Add(*extent);
    }
    for (size_t i = 0; i < leaves_.size(); ++i) {
      if (!is_flat_[i] || group.offset_indexes.contains(leaves_[i][0])) continue;
      group.offset_indexes[leaves_[i][0]] = batch.Add(chunks->ColumnChunk(leaves_[i][0])->GetOffsetIndexLocation());
    }
  }

  void PrunePages(Group& group) const {
    if (!group.bloom_filters.empty() && !MayMatch(group.number, std::exchange(group.bloom_filters, {})))
      return group.ranges.clear();
    std::vector<std::vector<Page>> pages;
    for (const int leaf : request_.pruning.leaves) {
      const LazyBytes& offsets = group.offset_indexes[leaf];
      const LazyBytes& bounds = group.column_indexes[leaf];
      pages.push_back(offsets && bounds
                          ? ParsePages(footer_, group.number, leaf, offsets(), bounds())
                          : std::vector<Page>{{group.rows, {}, footer_.ChunkStatistics(group.number, leaf)}});
    }
    group.ranges.assign_range(
        CommonRows(MatchingRows(pages, request_.pruning), std::vector(std::from_range, group.ranges)));
  }

  std::unique_ptr<ColumnCursor> OpenColumn(Group& group, size_t column, FetchBatch& batch) const {
    if (is_flat_[column]) {
      const int leaf = leaves_[column][0];
      return OpenFlatColumn(*footer_.metadata(), group.number, leaf,
                            file_.schema_->field(request_.columns[column])->type(), request_.compact,
                            RequestPages(group, leaf, batch));
    }
    std::vector<Chunk> chunks;
    for (const int leaf : leaves_[column]) chunks.push_back({leaf, batch.Add(footer_.ChunkExtent(group.number, leaf))});
    return OpenAnyColumn(footer_, group.number, std::move(chunks), group.rows_that_fit);
  }

  std::deque<PageRun> RequestPages(Group& group, int leaf, FetchBatch& batch) const {
    const Extent chunk = footer_.ChunkExtent(group.number, leaf);
    const LazyBytes& offsets = group.offset_indexes[leaf];
    if (!offsets || group.ranges.front() == group.rows) return {{group.rows, batch.Add(chunk)}};

    const std::vector<Page> pages = ParsePages(footer_, group.number, leaf, offsets(), nullptr);
    std::vector<Page> joined;
    auto range = group.ranges.begin();
    for (const Page& page : pages) {
      while (range != group.ranges.end() && range->end <= page.rows.begin) ++range;
      if (range == group.ranges.end() || range->begin >= page.rows.end || page.rows.size() == 0) continue;
      if (joined.empty() || joined.back().extent.end() != page.extent.offset) {
        joined.push_back(page);
      } else {
        joined.back().rows.end = page.rows.end;
        joined.back().extent.length += page.extent.length;
      }
    }
    std::deque<PageRun> runs;
    const Extent dictionary{chunk.offset, pages[0].extent.offset - chunk.offset};
    if (dictionary.length > 0) runs.push_back({{}, batch.Add(dictionary)});
    for (const Page& run : joined) runs.push_back({run.rows, batch.Add(run.extent)});
    return runs;
  }

  const Reader& file_;
  const Footer& footer_;
  Request request_;
  std::vector<std::vector<int>> leaves_;  // Of each column.
  std::vector<bool> is_flat_;
  int next_group_ = 0;
  int64_t batch_rows_ = 512;
  int64_t text_bytes_ = 0;  // Of the present batch.
  std::deque<Group> window_;
};

Reader::Reader(const BufferPtr& tail, int64_t file_size, FetchExtents fetch)
    : fetch_(TailFirst(tail, file_size, std::move(fetch))),
      footer_(ReadFooter(fetch_, file_size, tail->size())),
      schema_(ArrowSchemaOf(footer_)) {
  if (footer_.metadata()->is_encryption_algorithm_set()) throw Error("encrypted files are not supported");
}

std::unique_ptr<RowCursor> Reader::Read(Request request) const {
  return std::make_unique<Cursor>(*this, std::move(request));
}

}  // namespace meltrun::parquet
