#include "transform/sample.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "iceberg/arrow_types.h"
#include "iceberg/transform.h"
#include "iceberg/values.h"

namespace meltrun::ingest {

SampleFilter::SampleFilter(double rate, const std::vector<std::string>& by, const RowSchema& input)
    : RowFilter(input), rate_(rate), row_(input.row) {
  for (const std::string& name : by.empty() ? input.key : by) {
    const iceberg::Type& type = hashed_columns_.emplace_back(PathNamed(row_, name)).field->type;
    if (by.empty() || iceberg::Transform{iceberg::Transform::Kind::kBucket, 1}.Accepts(type)) continue;
    throw Error::Usage(fmt::format("rows cannot be sampled by column {}, which is of type {}", name, ToString(type)),
                       "Sample by an integer, a string or the like.");
  }
}

// Iceberg's bucket hash is the same in every run, for every table, and after a column is widened.
void SampleFilter::Choose(const arrow::RecordBatch& rows, std::span<const uint64_t> position_hashes,
                          std::span<uint8_t> kept) const {
  std::vector<uint32_t> hashes(position_hashes.begin(), position_hashes.end());
  if (hashes.empty() && hashed_columns_.empty()) {
    for (const table::Key& key : table::KeysOf(rows.columns())) hashes.push_back(XXH3_64bits(&key, sizeof key));
  }
  hashes.resize(kept.size());
  for (const iceberg::FieldPath& path : hashed_columns_) {
    const iceberg::Type& type = path.field->type;
    const ArrayPtr column = iceberg::ColumnAt(rows, path);
    for (int64_t row = 0; row < column->length(); ++row)
      hashes[row] = hashes[row] * 31 + (column->IsNull(row) ? 0 : BucketHash(type, LiteralAt(type, *column, row)));
  }
  for (size_t row = 0; row < kept.size(); ++row) kept[row] &= (hashes[row] & 0x7fffffffU) < rate_ * 0x1p31 ? 1 : 0;
}

}  // namespace meltrun::ingest
