#pragma once

#include <memory>
#include <optional>

#include "transform/tiles.h"

namespace meltrun::ingest {

// What a route asks to have done to its rows before they are stored.
struct TransformOptions {
  std::vector<std::string> select;  // The columns to store. Empty means all.
  std::string where;                // A condition that rows must meet, or empty.
  bool is_sampled = false;          // Whether the route has --sample, so that a command may change its rate.
  double sample_rate = 1;
  std::vector<std::string> sample_by;
  std::optional<Tiles::Options> tiles;

  bool filters_rows() const { return !where.empty() || sample_rate < 1; }
  // The columns that `where` and `sample_by` name, which a feed must read even if they are not stored. A dot leads into
  // a struct.
  std::vector<std::string> FilterColumns() const;
};

// All the transforms of one table, in the order in which they run: sample, where, select, tiles.
class TransformChain {
 public:
  // A chain without stages, for rows without columns.
  TransformChain() = default;
  // Throws a usage error if the options do not suit the input's columns.
  TransformChain(const TransformOptions& options, RowSchema input);

  const RowSchema& output() const { return output_; }

  // These four work as those of TransformStage do, over all stages.
  int64_t Apply(table::ChangeBatch& changes);
  BatchPtr HeldRows() const { return stages_.empty() ? nullptr : stages_.back()->HeldRows(); }
  void ForgetHeldRows() {
    if (!stages_.empty()) stages_.back()->ForgetHeldRows();
  }
  int64_t held_bytes() const { return stages_.empty() ? 0 : stages_.back()->held_bytes(); }

 private:
  std::vector<std::unique_ptr<TransformStage>> stages_;  // Only the last may hold rows.
  RowSchema output_;
};

}  // namespace meltrun::ingest
