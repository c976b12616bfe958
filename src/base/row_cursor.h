#pragma once

#include <optional>
#include <span>

#include "base/arrow.h"
#include "base/units.h"

namespace meltrun {

// Small enough for a few columns to stay in the processor's cache between decoding and use.
inline constexpr int64_t kBatchRowsMax = 16'384;
// Wide rows come in batches of about this size.
inline constexpr int64_t kBatchBytes = 2 * kMiB;

// The rows of a file from position `begin` up to `end`.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const RowRange&) const = default;
};

// Moves through a file a batch at a time. Where the format allows, a column costs nothing until it is asked for.
class RowCursor {
 public:
  virtual ~RowCursor() = default;

  // Nothing at the end.
  virtual std::optional<RowRange> Next() = 0;
  // Some rows of the present batch, at most once for each of the columns that the cursor was opened with.
  // `needed` is empty or has a flag for each row; where that is 0, any valid value may come.
  virtual ArrayPtr Read(size_t column, RowRange rows, std::span<const uint8_t> needed) = 0;
};

}  // namespace meltrun
