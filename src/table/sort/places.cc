#include "table/sort/places.h"

namespace meltrun::table {

Places::Recorder::Recorder(const Environment& environment, int64_t rows_max)
    : spill_(*environment.spill),
      buckets_(1 + std::max<int64_t>(0, rows_max) / kBucketRows),
      moves_(buckets_, environment.memory_bytes / 64 / environment.pool.size(), environment.spill_folder) {}

Places Places::Recorder::Finish() && {
  Places result;
  for (uint64_t bucket = 0, first = 0; bucket < buckets_ && first < written_; ++bucket, first += kBucketRows) {
    std::vector<uint64_t> places(bucket + 1 < buckets_ ? std::min(kBucketRows, written_ - first) : written_ - first);
    moves_.Drain(bucket, [&](const Move& move) { places.at(move.row - first) = move.place; });
    for (const auto block : places | std::views::chunk(kBlockRows))
      result.blocks_.push_back(spill_.Keep(arrow::Buffer::FromVector(std::vector(std::from_range, block))));
  }
  return result;
}

std::vector<uint64_t> Places::Of(std::vector<uint64_t> rows) const {
  if (blocks_.empty()) return rows;
  for (const auto neighbours :
       rows | std::views::chunk_by([](auto a, auto b) { return a / kBlockRows == b / kBlockRows; })) {
    const BufferPtr block = blocks_.at(neighbours.front() / kBlockRows).Read();
    for (uint64_t& row : neighbours) row = block->data_as<uint64_t>()[row % kBlockRows];
  }
  return rows;
}

}  // namespace meltrun::table
