#pragma once

#include <span>
#include <vector>

#include "base/arrow.h"

// A byte for each row, 1 or 0.
namespace meltrun {

// As an Arrow bitmap.
BufferPtr PackFlags(std::span<const uint8_t> flags);
// Writes the rows whose flag is set to `rows`, which has room for all, and returns their number.
size_t ListFlagged(std::span<const uint8_t> flags, int32_t* rows);
std::vector<int32_t> FlaggedRows(std::span<const uint8_t> flags);

}  // namespace meltrun
