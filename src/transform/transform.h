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
};

// One stage between a feed and a table, such as a filter. A stage is built for one RowSchema, and works on the changes
// of any source.
class TransformStage {
 public:
  virtual ~TransformStage() = default;

  // Rewrites `changes` in place. Returns how many rows the stage has filtered out.
  virtual int64_t Apply(table::ChangeBatch& changes) = 0;
  // A stage that aggregates holds its output until a commit. This returns those rows so far, or null.
  virtual BatchPtr HeldRows() const { return nullptr; }
  virtual void ForgetHeldRows() {}
  virtual int64_t held_bytes() const { return 0; }
};

}  // namespace meltrun::ingest
