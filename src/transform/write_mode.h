#pragma once

#include "table/write/merge_rule.h"
#include "transform/transform.h"

namespace meltrun::ingest {

// The stage that gives changes what the table's writer goes by: its key, and the columns of its MergeRule. A row
// without a key or a version is a bad row.
class WriteModeColumns final : public TransformStage {
 public:
  // Gives `schema` its table's key and the rule's columns. Throws a usage error if a column does not suit its part.
  WriteModeColumns(const table::MergeRule& rule, RowSchema& schema);

  int64_t Apply(table::ChangeBatch& changes) override;

 private:
  ArrayPtr TimesOf(const arrow::RecordBatch& rows, bool is_of_deletes) const;
  void RequireValues(const table::ChangeBatch& changes) const;

  const table::MergeRule rule_;
  std::vector<std::string> key_;
  std::vector<std::string> old_columns_;  // The key and the version.
  bool is_version_the_time_ = false;
};

}  // namespace meltrun::ingest
