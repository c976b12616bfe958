#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/buckets.h"
#include "table/table.h"

namespace meltrun::table {

// How a rewrite reordered rows. It maps a row's number (its index among the rows read) to its place (its index among
// the rows written), so that deletes that land during the rewrite can be carried over to the new files. The mapping
// grows with the partition, so it can spill to disk.
class RowPermutation {
 public:
  using Rows = std::vector<uint64_t>;

  // Builds a permutation while rows are written.
  class Recorder {
   public:
    Recorder(const Environment& environment, int64_t rows_max);

    // Records that the row with this number is written next.
    void Next(uint64_t row) { moves_.Add(std::min(row / kBucketRows, buckets_ - 1), {row, written_++}); }
    RowPermutation Finish() &&;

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

  // The identity: each row's place is its number.
  RowPermutation() = default;
  // A permutation of `rows` rows that is stored elsewhere. `fetch` returns the places of `count` consecutive rows, and
  // is not called until a place is needed.
  static RowPermutation Fetched(Spill& spill, uint64_t rows, std::function<Rows(uint64_t first, uint64_t count)> fetch);
  // Concatenates permutations. Each reorders only its own range of rows, and is keyed by the first row of that range.
  static RowPermutation InSequence(std::map<uint64_t, RowPermutation> stretches);
  // A permutation that moves whole ranges of rows. `blocks` maps each range's first row to that row's place.
  static RowPermutation MovingBlocks(std::map<uint64_t, uint64_t> blocks);
  // Composes two permutations: this one, followed by `next`.
  RowPermutation Then(RowPermutation next) const;

  // False for the default-constructed identity.
  bool moves_rows() const { return find_ != nullptr; }
  // Returns the places of the ascending `rows`. They come in the order of `rows`, except that the order is unspecified
  // after Then.
  Rows Of(Rows rows) const { return find_ ? find_(std::move(rows)) : rows; }

 private:
  using Blocks = std::vector<Spill::Piece>;

  static constexpr uint64_t kBlockRows = 4096;
  static constexpr uint64_t kBucketRows = 64 * kBlockRows;

  explicit RowPermutation(std::function<Rows(Rows)> find) : find_(std::move(find)) {}
  static void Keep(const Rows& places, Spill& spill, Blocks& blocks);
  static Rows FindIn(const Blocks& blocks, Rows rows);

  std::function<Rows(Rows)> find_;
};

}  // namespace meltrun::table
