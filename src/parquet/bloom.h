#pragma once

#include <functional>
#include <optional>

#include "parquet/footer.h"

namespace meltrun::parquet {

// Empty if the chunk has none, or an older writer did not note its length.
std::optional<Extent> BloomFilterExtent(const Footer& footer, int row_group, int leaf);

// For Statistics::may_hold. A filter of an unknown kind allows every value.
std::function<bool(std::string_view)> ParseBloomFilter(const Footer& footer, int leaf, const BufferPtr& bytes);

}  // namespace meltrun::parquet
