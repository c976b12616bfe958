#include "base/compression.h"

#include <arrow/util/compression.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"

namespace meltrun {
namespace {

std::unique_ptr<arrow::util::Codec> Open(Codec codec, std::optional<int> level = std::nullopt) {
  using arrow::Compression;
  if (codec == Codec::kSnappy) return Unwrap(arrow::util::Codec::Create(Compression::SNAPPY));
  if (codec == Codec::kZstd) return Unwrap(arrow::util::Codec::Create(Compression::ZSTD, level.value_or(1)));
  arrow::util::GZipCodecOptions options;
  options.compression_level = level.value_or(3);
  options.gzip_format = codec == Codec::kDeflate ? arrow::util::GZipFormat::DEFLATE : arrow::util::GZipFormat::GZIP;
  return Unwrap(arrow::util::Codec::Create(Compression::GZIP, options));
}

void Resize(std::string& out, uint64_t size) {
  if (size > kGiB) throw Error("a compressed block expands to over 1 GiB");
  out.resize(size);
}

uint8_t* Writable(std::string& out) { return reinterpret_cast<uint8_t*>(out.data()); }

// Snappy has no streaming form, and starts with its size as a varint.
std::string DecompressSnappy(std::string_view bytes) {
  uint64_t size = 0;
  for (size_t i = 0; i < 5 && i < bytes.size(); ++i) {
    size |= uint64_t{Unsigned(bytes)[i] & 0x7fU} << (7 * i);
    if (Unsigned(bytes)[i] < 0x80) break;
  }
  std::string out;
  Resize(out, size);
  Unwrap(Open(Codec::kSnappy)->Decompress(std::ssize(bytes), Unsigned(bytes), std::ssize(out), Writable(out)));
  return out;
}

}  // namespace

std::string Compress(Codec codec, std::string_view bytes, std::optional<int> level) {
  if (codec == Codec::kNone) return std::string(bytes);
  const auto compressor = Open(codec, level);
  std::string out(compressor->MaxCompressedLen(std::ssize(bytes), Unsigned(bytes)), '\0');
  out.resize(Unwrap(compressor->Compress(std::ssize(bytes), Unsigned(bytes), std::ssize(out), Writable(out))));
  return out;
}

std::string Decompress(Codec codec, std::string_view bytes) {
  if (codec == Codec::kNone) return std::string(bytes);
  if (codec == Codec::kSnappy) return DecompressSnappy(bytes);
  const auto stream = Unwrap(Open(codec)->MakeDecompressor());
  std::string out(bytes.size() * 4 + 1024, '\0');
  int64_t size = 0;
  while (!stream->IsFinished() || !bytes.empty()) {
    if (stream->IsFinished()) {
      if (codec == Codec::kDeflate) break;  // Python's Avro writers leave part of a zlib trailer behind.
      Check(stream->Reset());
    }
    if (size == std::ssize(out)) Resize(out, size * 2);
    const auto step =
        Unwrap(stream->Decompress(std::ssize(bytes), Unsigned(bytes), std::ssize(out) - size, Writable(out) + size));
    if (step.bytes_read == 0 && step.bytes_written == 0 && !stream->IsFinished()) {
      throw Error("compressed data is cut off");
    }
    bytes.remove_prefix(step.bytes_read);
    size += step.bytes_written;
  }
  out.resize(size);
  return out;
}

}  // namespace meltrun
