#pragma once

#include <memory>
#include <optional>

#include "table/write/merge_rule.h"
#include "transform/compute.h"
#include "transform/privacy_rules.h"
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
  std::vector<ComputedColumn> computed;  // Each may read those before it.
  std::vector<std::string> metadata_columns;
  PrivacyRules privacy;
  table::MergeRule merge;

  bool filters_rows() const { return !where.empty() || sample_rate < 1; }
  bool Computes(std::string_view column) const;
  // Whether it is a metadata column, or one of the write mode.
  bool IsOwn(std::string_view column) const;
  // Whether the column is that, computed, masked or dropped, and so does not hold the source's values as they are.
  bool Derives(std::string_view column) const;
  // Whether some of these are metadata columns, or are computed from one.
  bool DependsOnMetadata(std::vector<std::string> names) const;

  // The rest says what a feed must supply. Dots in these names lead into structs.

  // The source's columns that `names` are, or are computed from.
  std::vector<std::string> InputsOf(std::vector<std::string> names) const;
  // The source's columns by which changes are filtered or ordered. A feed must give their true values.
  std::vector<std::string> FilterColumns() const;
  // Those, and all others that expressions read. A feed must read them even if they are not stored.
  std::vector<std::string> InputColumns() const;
  // The metadata columns that a feed must add to its rows and its old keys, after their own.
  std::vector<std::string> FeedMetadataColumns() const;
};

// All the transforms of one table. They run in this order: computed columns that the filters read, sample, where, the
// other computed columns, the write mode's columns, select, drop and mask, and tiles.
class TransformChain {
 public:
  // A chain without stages, for rows without columns.
  TransformChain() = default;
  // `input` is without the metadata columns. Throws a usage error if the options do not suit the input's columns.
  TransformChain(const TransformOptions& options, RowSchema input);

  const RowSchema& output() const { return output_; }

  // These work as those of TransformStage do, over all stages. Apply is ApplyToRows and then Aggregate, and only the
  // first of these throws for a bad row.
  int64_t Apply(table::ChangeBatch& changes);
  int64_t ApplyToRows(table::ChangeBatch& changes);
  void Aggregate(table::ChangeBatch& changes) {
    if (tiles_) tiles_->Apply(changes);
  }
  BatchPtr HeldRows() const { return tiles_ ? tiles_->HeldRows() : nullptr; }
  void ForgetHeldRows() {
    if (tiles_) tiles_->ForgetHeldRows();
  }
  int64_t held_bytes() const { return tiles_ ? tiles_->held_bytes() : 0; }

 private:
  void AddComputedAndFilters(const TransformOptions& options);
  void AddSelection(const TransformOptions& options);

  std::vector<std::unique_ptr<TransformStage>> stages_;
  std::unique_ptr<Tiles> tiles_;
  RowSchema output_;
};

}  // namespace meltrun::ingest
