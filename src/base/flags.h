#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "base/arrow.h"

// Functions on row flags: arrays with one byte for each row, which is 1 if the row is selected and 0 if not.
namespace meltrun {

inline int64_t CountFlagged(std::span<const uint8_t> flags) {
  return std::reduce(flags.begin(), flags.end(), uint32_t{0});
}
// Returns the flags as an Arrow bitmap.
BufferPtr PackFlags(std::span<const uint8_t> flags);
// Writes the indexes of the set flags to `rows`, and returns their number. `rows` must have room for flags.size()
// indexes.
size_t ListFlagged(std::span<const uint8_t> flags, int32_t* rows);
// Returns the indexes of the set flags.
std::vector<int32_t> FlaggedRows(std::span<const uint8_t> flags);

}  // namespace meltrun
