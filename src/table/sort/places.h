#pragma once

#include <vector>

#include "base/buckets.h"
#include "table/table.h"

namespace meltrun::table {

// For each row as it was read, its place among those written. It spills, as it grows with the partition.
class Places {
 public:
  // Hears of the rows in the order that they are written.
  class Recorder {
   public:
    Recorder(const Environment& environment, int64_t rows_max);

    void Next(uint64_t row) { moves_.Add(std::min(row / kBucketRows, buckets_ - 1), {row, written_++}); }
    Places Finish() &&;

   private:
    struct Move {
      uint64_t row;
      uint64_t place;
    };

    Spill& spill_;
    uint64_t buckets_;
    Buckets<Move> moves_;
    uint64_t written_ = 0;
  };

  // Of ascending `rows`. Each row keeps its number unless this comes from a recorder.
  std::vector<uint64_t> Of(std::vector<uint64_t> rows) const;

 private:
  static constexpr uint64_t kBlockRows = 4096;
  static constexpr uint64_t kBucketRows = 64 * kBlockRows;

  std::vector<Spill::Piece> blocks_;
};

}  // namespace meltrun::table
