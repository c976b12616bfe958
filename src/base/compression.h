#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meltrun {

enum class Codec { kNone, kDeflate, kGzip, kSnappy, kZstd };

// A codec without levels ignores `level`.
std::string Compress(Codec codec, std::string_view bytes, std::optional<int> level = std::nullopt);
// Throws if `bytes` is damaged or cut off, or holds over 1 GiB.
std::string Decompress(Codec codec, std::string_view bytes);

}  // namespace meltrun
