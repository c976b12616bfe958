#pragma once

#include <cstdint>
#include <span>
#include <string>

// Parquet's encodings of whole numbers. Each appends to `out`.
namespace meltrun::parquet {

// The hybrid of runs and bit packing, for levels and a dictionary's indexes. The values have at most `width` bits.
void AppendHybrid(std::string& out, std::span<const uint32_t> values, int width);
// The same for `count` times one value.
void AppendRun(std::string& out, uint32_t value, size_t count, int width);

// DELTA_BINARY_PACKED, for int32_t and int64_t.
template <class Integer>
void AppendDeltas(std::string& out, std::span<const Integer> values);

}  // namespace meltrun::parquet
