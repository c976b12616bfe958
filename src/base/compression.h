#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace arrow::util {
class Decompressor;
}

namespace meltrun {

enum class Codec { kNone, kDeflate, kGzip, kSnappy, kZstd, kBzip2, kXz };

// A codec without levels ignores `level`. Not for bzip2 or xz.
std::string Compress(Codec codec, std::string_view bytes, std::optional<int> level = std::nullopt);
// Throws if `bytes` is damaged or cut off, or holds over 1 GiB.
std::string Decompress(Codec codec, std::string_view bytes);

// For data that comes in pieces, and may be several streams one after another. Not for Snappy, Deflate or xz.
class Decompressor {
 public:
  explicit Decompressor(Codec codec);

  // Consumes from the front of `input`, and returns how much of `into` it filled.
  size_t Take(std::string_view& input, std::span<char> into);
  // Whether the data may end here.
  bool is_whole() const;

 private:
  std::shared_ptr<arrow::util::Decompressor> stream_;
};

}  // namespace meltrun
