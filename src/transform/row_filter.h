#pragma once

#include <span>

#include "transform/transform.h"

namespace meltrun::ingest {

// The base of the stages that keep some rows and leave out others. An upsert of a row that is left out becomes a
// delete, since an earlier version of that row may have been kept.
//
// A feed must give the true value of every column that a filter reads, and never mark it as unchanged.
class RowFilter : public TransformStage {
 public:
  explicit RowFilter(const RowSchema& input) : has_key_(!input.key.empty()) {}

  int64_t Apply(table::ChangeBatch& changes) final;

 private:
  // Clears the flag in `kept` of each row that is left out. `position_hashes` is empty, or has one for each row.
  virtual void Choose(const arrow::RecordBatch& rows, std::span<const uint64_t> position_hashes,
                      std::span<uint8_t> kept) const = 0;

  std::vector<int32_t> KeptRows(const arrow::RecordBatch& rows, std::span<const uint64_t> position_hashes) const;
  void RewriteSteps(table::ChangeBatch& changes, const arrow::RecordBatch& all, std::span<const int32_t> kept) const;

  const bool has_key_;
};

}  // namespace meltrun::ingest
