#pragma once

#include <memory>
#include <vector>

#include "base/arrow.h"
#include "iceberg/sort_order.h"

// A row's place in an order, as bytes that compare as the rows do. No key is the start of another.
namespace meltrun::table {

using SortKeys = std::shared_ptr<arrow::BinaryArray>;

// `batch` has the type `row`. NaN comes after every number, and -0.0 before 0.0. With `first_number`, each key ends in
// its row's number, so that all differ and equal rows keep their order.
SortKeys SortKeysOf(const arrow::RecordBatch& batch, const iceberg::Type& row, const iceberg::SortOrder& order,
                    std::optional<uint64_t> first_number = std::nullopt);
// The same for rows that go by one word each.
SortKeys SortKeysOf(std::span<const uint64_t> words, uint64_t first_number);
uint64_t NumberIn(std::string_view key);

// The rows of `keys` from the least to the greatest.
std::vector<int32_t> InOrder(const arrow::BinaryArray& keys);

}  // namespace meltrun::table
