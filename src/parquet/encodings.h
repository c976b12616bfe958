#pragma once

#include <cstdint>
#include <span>
#include <string>

// Parquet's encodings of whole numbers. Each appends to `out`.
namespace meltrun::parquet {

// Appends `values` in the RLE/bit-packing hybrid encoding, which is used for definition levels and dictionary indexes.
// Each value must fit in `width` bits.
void AppendHybrid(std::string& out, std::span<const uint32_t> values, int width);
// Appends `count` repeats of `value` as one run of the hybrid encoding.
void AppendRun(std::string& out, uint32_t value, size_t count, int width);

// Appends `values` in the DELTA_BINARY_PACKED encoding. Integer is int32_t or int64_t.
template <class Integer>
void AppendDeltas(std::string& out, std::span<const Integer> values);

}  // namespace meltrun::parquet
