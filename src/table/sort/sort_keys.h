#pragma once

#include <memory>
#include <vector>

#include "base/arrow.h"
#include "iceberg/sort_order.h"

// Sort keys: byte strings that compare as their rows do in some order. No key is a prefix of another.
namespace meltrun::table {

using SortKeys = std::shared_ptr<arrow::BinaryArray>;

// Returns the key of each row of `batch`, which has the type `row`. NaN sorts after every number, and -0.0 before 0.0.
// With `first_number`, rows are numbered from there and each key ends in its row's number, so that all keys differ and
// equal rows keep their order.
SortKeys SortKeysOf(const arrow::RecordBatch& batch, const iceberg::Type& row, const iceberg::SortOrder& order,
                    std::optional<uint64_t> first_number = std::nullopt);
// Returns numbered keys for rows that are ordered by one 64-bit word each.
SortKeys SortKeysOf(std::span<const uint64_t> words, uint64_t first_number);
// Returns the row number at the end of a numbered key.
uint64_t NumberIn(std::string_view key);

// Returns the indexes of `keys` in ascending order of key.
std::vector<int32_t> InOrder(const arrow::BinaryArray& keys);

}  // namespace meltrun::table
