#pragma once

#include "sql/expression.h"
#include "transform/transform.h"

namespace meltrun::ingest {

// One --compute.
struct ComputedColumn {
  std::string name;
  std::string expression;
  std::vector<std::string> reads;  // The columns that the expression names, with dots for members of structs.

  // Reads "NAME=EXPRESSION". Throws a usage error.
  static ComputedColumn Parse(const std::string& text);
};

// Thrown for a change that has a new value for some of an expression's columns, and leaves others unchanged.
struct NeedsUnchangedValue : Error {
  NeedsUnchangedValue(const std::string& column, bool is_placeholder);
};

// The stage of one --compute: adds a column, or replaces one.
//
// If a change leaves all of the expression's columns unchanged, it leaves the computed one so. If it leaves only some
// of them unchanged, it is a bad row.
class ComputeColumn final : public TransformStage {
 public:
  // Sets the column in `schema`. With `identifies`, a delete needs the column too, and so its old keys get it.
  ComputeColumn(const ComputedColumn& column, bool identifies, RowSchema& schema);

  int64_t Apply(table::ChangeBatch& changes) override;

 private:
  std::vector<table::ChangeBatch::Unchanged> UnchangedRows(const table::ChangeBatch& changes) const;
  ArrayPtr Evaluate(const arrow::RecordBatch& rows) const;

  const iceberg::Type input_;
  const std::unique_ptr<const sql::Expression> expression_;
  const bool computes_old_keys_;
  std::set<std::string> inputs_;  // The top-level columns that it reads, but for the key's.
  bool reads_key_ = false;
  FieldPtr field_;
};

}  // namespace meltrun::ingest
