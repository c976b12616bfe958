#pragma once

#include "table/live/tail_overlay.h"
#include "table/write/merge.h"
#include "table/write/row_deleter.h"

namespace meltrun::table {

// What a writer's pending changes come to under its MergeRule, on top of one snapshot. It grows as they do, so that
// each change is merged once, however often readers ask for a tail.
class MergedChanges {
 public:
  // `next` is the table's metadata as the writer's commit will leave it. `key` is without the rule's own columns.
  MergedChanges(const Table& table, const iceberg::TableMetadata& next, std::vector<std::string> key,
                const MergeRule& rule, Tombstones& tombstones);

  // Whether the changes were merged for the table's present snapshot, and for the columns of `next`.
  bool IsFor(const Table& table, const iceberg::TableMetadata& next) const;
  // Merges those of `pending` that it has not seen. `stored` has begun with the table's rows, or is null if there are
  // none. After an exception this object must not be used again.
  void CatchUp(const PendingChanges& pending, RowDeleter* stored);

  const PendingChanges& changes() const { return changes_; }
  // Must precede the commit of the changes.
  void CommitTombstones();

 private:
  const iceberg::Type& row() const { return next_.metadata().schema().row; }
  std::vector<Tombstone> ReadTombstones(std::span<const Key> keys);

  const Table next_;
  const std::vector<std::string> key_;
  const MergeRule& rule_;
  Tombstones& stored_tombstones_;

  int64_t merged_count_ = 0;  // Of the pending changes.
  PendingChanges changes_;
  TombstoneMap tombstones_;
  TailOverlay overlay_;  // Shows later changes the table with the first `overlaid_count_` of `changes_`.
  int64_t overlaid_count_ = 0;
};

}  // namespace meltrun::table
