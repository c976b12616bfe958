#include "table/sort/row_permutation.h"

#include <algorithm>

#include "base/once.h"

namespace meltrun::table {

RowPermutation::Recorder::Recorder(const Environment& environment, int64_t rows_max)
    : spill_(*environment.spill),
      buckets_(1 + std::max<int64_t>(0, rows_max) / kBucketRows),
      moves_(buckets_, environment.memory_bytes / 64 / environment.pool.size(), environment.spill_folder) {}

RowPermutation RowPermutation::Recorder::Finish() && {
  if (written_ == 0) return {};
  const auto blocks = std::make_shared<Blocks>();
  for (uint64_t bucket = 0, first = 0; bucket < buckets_ && first < written_; ++bucket, first += kBucketRows) {
    Rows places(bucket + 1 < buckets_ ? std::min(kBucketRows, written_ - first) : written_ - first);
    moves_.Drain(bucket, [&](const Move& move) { places.at(move.row - first) = move.place; });
    Keep(places, spill_, *blocks);
  }
  return RowPermutation([blocks](Rows rows) { return FindIn(*blocks, std::move(rows)); });
}

RowPermutation RowPermutation::Fetched(Spill& spill, uint64_t rows, std::function<Rows(uint64_t, uint64_t)> fetch) {
  const auto fetch_all = [&spill, rows, fetch = std::move(fetch)] {
    Blocks blocks;
    for (uint64_t first = 0; first < rows; first += 4 * kBucketRows)
      Keep(fetch(first, std::min(4 * kBucketRows, rows - first)), spill, blocks);
    return blocks;
  };
  return RowPermutation([fetch_all, blocks = std::make_shared<Once<Blocks>>()](Rows wanted) {
    return wanted.empty() ? wanted : FindIn(blocks->Get(fetch_all), std::move(wanted));
  });
}

RowPermutation RowPermutation::InSequence(std::map<uint64_t, RowPermutation> stretches) {
  return RowPermutation([stretches = std::move(stretches)](const Rows& rows) {
    std::map<uint64_t, Rows> within;
    for (const uint64_t row : rows) {
      const uint64_t first = std::prev(stretches.upper_bound(row))->first;
      within[first].push_back(row - first);
    }
    Rows places;
    for (auto& [first, own] : within) {
      for (const uint64_t place : stretches.at(first).Of(std::move(own))) places.push_back(first + place);
    }
    return places;
  });
}

RowPermutation RowPermutation::MovingBlocks(std::map<uint64_t, uint64_t> blocks) {
  return RowPermutation([blocks = std::move(blocks)](Rows rows) {
    for (uint64_t& row : rows) {
      const auto [from, to] = *std::prev(blocks.upper_bound(row));
      row += to - from;
    }
    return rows;
  });
}

RowPermutation RowPermutation::Then(RowPermutation next) const {
  return RowPermutation([first = *this, next = std::move(next)](Rows rows) {
    rows = first.Of(std::move(rows));
    std::ranges::sort(rows);
    return next.Of(std::move(rows));
  });
}

void RowPermutation::Keep(const Rows& places, Spill& spill, Blocks& blocks) {
  for (const auto block : places | std::views::chunk(kBlockRows))
    blocks.push_back(spill.Keep(arrow::Buffer::FromVector(std::vector(std::from_range, block))));
}

RowPermutation::Rows RowPermutation::FindIn(const Blocks& blocks, Rows rows) {
  for (const auto neighbours :
       rows | std::views::chunk_by([](auto a, auto b) { return a / kBlockRows == b / kBlockRows; })) {
    const BufferPtr block = blocks.at(neighbours.front() / kBlockRows).Read();
    for (uint64_t& row : neighbours) row = block->data_as<uint64_t>()[row % kBlockRows];
  }
  return rows;
}

}  // namespace meltrun::table
