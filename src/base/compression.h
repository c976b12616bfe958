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

// Compresses `bytes` in one piece. A codec without levels ignores `level`. kBzip2 and kXz can only be decompressed.
std::string Compress(Codec codec, std::string_view bytes, std::optional<int> level = std::nullopt);
// Decompresses `bytes` in one piece. Throws if the data is corrupt or truncated, or expands to over 1 GiB.
std::string Decompress(Codec codec, std::string_view bytes);

// A streaming decompressor for gzip, zstd or bzip2. The input may be several compressed streams, concatenated.
class Decompressor {
 public:
  explicit Decompressor(Codec codec);

  // Decompresses from the front of `input` into `into`, advances `input`, and returns the number of bytes written.
  size_t Take(std::string_view& input, std::span<char> into);
  // Whether the input so far ends at the end of a stream. If the input ends while this is false, it is truncated.
  bool is_whole() const;

 private:
  std::shared_ptr<arrow::util::Decompressor> stream_;
};

}  // namespace meltrun
