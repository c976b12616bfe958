#pragma once

#include "transform/transform.h"

namespace meltrun::ingest {

// The stage of --select: keeps the named columns, and those that a table cannot do without, such as its key.
class SelectColumns final : public TransformStage {
 public:
  // Removes the other columns from `schema`.
  SelectColumns(const std::vector<std::string>& names, RowSchema& schema);

  int64_t Apply(table::ChangeBatch& changes) override;

 private:
  BatchPtr Project(const arrow::RecordBatch& rows) const;

  bool has_key_;
  SchemaPtr output_;
};

}  // namespace meltrun::ingest
