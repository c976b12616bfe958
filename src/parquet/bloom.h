#pragma once

#include <functional>
#include <optional>

#include "parquet/footer.h"

namespace meltrun::parquet {

// Returns where a column chunk's Bloom filter is in the file. Returns nullopt if the chunk has none, if the writer did
// not record its length, or if the column's type cannot be looked up in one.
std::optional<Extent> BloomFilterExtent(const Footer& footer, int row_group, int leaf);

// Parses a Bloom filter into a function for Statistics::may_hold. Returns null, which rules out no value, if the filter
// is of an unknown kind.
std::function<bool(std::string_view)> ParseBloomFilter(const Footer& footer, int leaf, const BufferPtr& bytes);

}  // namespace meltrun::parquet
