#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "base/arrow.h"

// A byte for each row, 1 or 0.
namespace meltrun {

inline int64_t CountFlagged(std::span<const uint8_t> flags) {
  return std::reduce(flags.begin(), flags.end(), uint32_t{0});
}
// As an Arrow bitmap.
BufferPtr PackFlags(std::span<const uint8_t> flags);
// Writes the rows whose flag is set to `rows`, which has room for all, and returns their number.
size_t ListFlagged(std::span<const uint8_t> flags, int32_t* rows);
std::vector<int32_t> FlaggedRows(std::span<const uint8_t> flags);

}  // namespace meltrun
