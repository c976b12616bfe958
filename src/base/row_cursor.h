#pragma once

#include <optional>
#include <span>

#include "base/arrow.h"
#include "base/units.h"

namespace meltrun {

// The most rows in a batch that is read from a file: few enough for several columns to stay in the CPU cache.
inline constexpr int64_t kBatchRowsMax = 16'384;
// The approximate size limit of a batch, which wide rows reach before kBatchRowsMax.
inline constexpr int64_t kBatchBytes = 2 * kMiB;

// The half-open range [begin, end) of row positions in a file.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const RowRange&) const = default;
};

// Reads a data file a batch at a time. Where the format allows, a column is not decoded until Read asks for it.
class RowCursor {
 public:
  virtual ~RowCursor() = default;

  // Moves to the next batch and returns its rows, or nullopt at the end of the file.
  virtual std::optional<RowRange> Next() = 0;
  // Returns one column's values for `rows`, which lie within the current batch. `column` indexes the columns that the
  // cursor was opened with, and each may be read at most once per batch. `needed` is empty or has a flag for each row;
  // a row whose flag is 0 may get any valid value.
  virtual ArrayPtr Read(size_t column, RowRange rows, std::span<const uint8_t> needed) = 0;
};

}  // namespace meltrun
