#pragma once

#include "transform/row_filter.h"

namespace meltrun::ingest {

// The stage of --sample: keeps a share of the rows, chosen by a hash, so that a row has the same fate in every run.
class SampleFilter final : public RowFilter {
 public:
  // Rows are hashed by the columns `by`, or else by the key. Without either, they are hashed by their positions in the
  // source if the feed gives those, and otherwise by all of their values.
  // Throws a usage error if a column of `by` cannot be hashed.
  SampleFilter(double rate, const std::vector<std::string>& by, const RowSchema& input);

 private:
  void Choose(const arrow::RecordBatch& rows, std::span<const uint64_t> position_hashes,
              std::span<uint8_t> kept) const override;

  const double rate_;
  const iceberg::Type row_;
  std::vector<iceberg::FieldPath> hashed_columns_;  // They point into `row_`.
};

}  // namespace meltrun::ingest
