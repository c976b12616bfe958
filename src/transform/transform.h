#pragma once

#include <functional>
#include <string>
#include <vector>

#include "table/write/pending.h"

namespace meltrun::ingest {

// Describes the rows that go into a transform, or come out of one.
struct RowSchema {
  iceberg::Type row = iceberg::Type::Struct({});
  std::vector<std::string> key;               // The key columns. Without any, rows are appended.
  std::vector<std::string> metadata_columns;  // Columns that meltrun has added, which --select does not remove.
  // Whether a field has had only nulls so far, so that its type is a stand-in. It is given the names from the row down.
  std::function<bool(const std::vector<std::string>&)> is_untyped = [](const auto&) { return false; };
  std::vector<std::string> table_key;  // The key that the table is to have, if transforms make that from `key`.
  bool has_change_events = true;       // False if the rows come without operations, and so without times of their own.

  // Finds a column by its dotted name, for an expression. Nothing if it is untyped, or within an untyped field.
  std::optional<iceberg::FieldPath> FindTyped(const std::string& name) const;
  // Adds a column, or replaces the one of that name. Returns its field.
  FieldPtr SetColumn(const std::string& name, const iceberg::Type& type);
};

// One stage between a feed and a table, such as a filter. A stage is built for one RowSchema, and works on the changes
// of any source.
class TransformStage {
 public:
  virtual ~TransformStage() = default;

  // Rewrites `changes` in place. Returns how many rows the stage has filtered out. It may throw for a bad row.
  virtual int64_t Apply(table::ChangeBatch& changes) = 0;
};

}  // namespace meltrun::ingest
