#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/hll.h"
#include "iceberg/literal.h"
#include "table/keys.h"
#include "transform/transform.h"

namespace meltrun::ingest {

// The stage of --tiles: aggregates rows by time bucket and group. A tile is one row of such aggregates. Each commit
// appends the tiles that it has, and queries merge the tiles of a bucket. So nothing is kept between commits, and a
// late row is like any other.
class Tiles final : public TransformStage {
 public:
  // One aggregate column of the tiles.
  struct Aggregate {
    enum class Kind { kCount, kSum, kMin, kMax, kDistinct };

    Kind kind = Kind::kCount;
    std::string column;  // Empty to count rows.
    std::string name;

    // "count", "sum(price)" or "distinct(user_id) as users". Throws a usage error.
    static Aggregate Parse(const std::string& text);
  };
  struct Options {
    std::string time;  // The timestamp column that decides a row's bucket.
    Millis every{};    // The width of a bucket.
    std::vector<std::string> by;
    std::vector<Aggregate> aggregates;

    // The input columns that the tiles are made from.
    std::vector<std::string> Inputs() const;
    // What the bucket column and each aggregate column hold, by their names. A table stores this, and refuses tiles
    // that mean something else.
    Properties Meanings() const;
  };

  // Changes `schema` to that of the tiles. Throws a usage error for a column that does not suit its part.
  Tiles(Options options, RowSchema& schema);

  // Moves the rows of `changes` into the tiles.
  int64_t Apply(table::ChangeBatch& changes) override;
  // The tiles so far, or null. They are held until a commit.
  BatchPtr HeldRows() const;
  void ForgetHeldRows();
  int64_t held_bytes() const { return bytes_; }

 private:
  struct Column {
    Aggregate aggregate;
    iceberg::Type input;
    std::vector<iceberg::Literal> values;  // For each tile, unless it has sketches.
    std::vector<Hll> sketches;
  };

  ArrayPtr BucketsOf(const arrow::Array& times) const;
  void Accumulate(Column& column, const arrow::Array& values, std::span<const int32_t> tiles);

  const Options options_;
  iceberg::Type time_;
  iceberg::Type row_ = iceberg::Type::Struct({});
  std::vector<Column> columns_;
  absl::flat_hash_map<table::Key, int32_t> tile_of_key_;
  std::vector<BatchPtr> groups_;  // The bucket and group of each tile.
  int64_t bytes_ = 0;
};

}  // namespace meltrun::ingest
