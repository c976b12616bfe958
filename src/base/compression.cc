#include "base/compression.h"

#include <arrow/util/compression.h>
#include <fmt/format.h>
#include <libdeflate.h>
#include <lzma.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"

namespace meltrun {
namespace {

constexpr int kDeflateLevel = 3;

std::unique_ptr<arrow::util::Codec> Open(Codec codec, std::optional<int> level = std::nullopt) {
  using arrow::Compression;
  if (codec == Codec::kSnappy) return Unwrap(arrow::util::Codec::Create(Compression::SNAPPY));
  if (codec == Codec::kBzip2) return Unwrap(arrow::util::Codec::Create(Compression::BZ2));
  if (codec == Codec::kZstd) return Unwrap(arrow::util::Codec::Create(Compression::ZSTD, level.value_or(1)));
  Invariant(codec == Codec::kGzip);
  return Unwrap(arrow::util::Codec::Create(Compression::GZIP, level.value_or(kDeflateLevel)));
}

void Resize(std::string& out, uint64_t size) {
  if (size > kGiB) throw Error("a compressed block expands to over 1 GiB");
  out.resize(size);
}

uint8_t* Writable(std::string& out) { return reinterpret_cast<uint8_t*>(out.data()); }

// Snappy has no streaming form, and starts with its size as a varint.
std::string DecompressSnappy(std::string_view bytes) {
  std::string_view start = bytes;
  std::string out;
  Resize(out, TakeVarint(start).value_or(0));
  Unwrap(Open(Codec::kSnappy)->Decompress(std::ssize(bytes), Unsigned(bytes), std::ssize(out), Writable(out)));
  return out;
}

// Every manifest is deflated, and libdeflate is over twice as fast as the zlib behind Arrow's codec.
std::string Deflate(std::string_view bytes, int level) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw Error(fmt::format("{} is not a level of gzip", level), "Use one from 1 to 9.");
  std::string out(libdeflate_deflate_compress_bound(compressor.get(), bytes.size()), '\0');
  out.resize(libdeflate_deflate_compress(compressor.get(), bytes.data(), bytes.size(), out.data(), out.size()));
  return out;
}

// Bytes after the stream are ignored, as Python's Avro writers leave part of a zlib trailer there.
std::string Inflate(std::string_view bytes) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  for (size_t room = bytes.size() * 4 + 64 * kKiB, size = 0;; room *= 2) {
    std::string out;
    Resize(out, room);
    const libdeflate_result result =
        libdeflate_deflate_decompress(decompressor.get(), bytes.data(), bytes.size(), out.data(), out.size(), &size);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) continue;
    if (result != LIBDEFLATE_SUCCESS) throw Error("compressed data is damaged or cut off");
    out.resize(size);
    return out;
  }
}

std::string DecompressXz(std::string_view bytes) {
  for (size_t room = bytes.size() * 8 + 64 * kKiB;; room *= 2) {
    std::string out;
    Resize(out, room);
    uint64_t memory_max = kGiB;
    size_t read = 0;
    size_t size = 0;
    const lzma_ret result = lzma_stream_buffer_decode(&memory_max, 0, nullptr, Unsigned(bytes), &read, bytes.size(),
                                                      Writable(out), &size, out.size());
    if (result == LZMA_BUF_ERROR) continue;
    if (result != LZMA_OK) throw Error("compressed data is damaged or cut off");
    out.resize(size);
    return out;
  }
}

}  // namespace

std::string Compress(Codec codec, std::string_view bytes, std::optional<int> level) {
  if (codec == Codec::kNone) return std::string(bytes);
  if (codec == Codec::kDeflate) return Deflate(bytes, level.value_or(kDeflateLevel));
  const auto compressor = Open(codec, level);
  std::string out(compressor->MaxCompressedLen(std::ssize(bytes), Unsigned(bytes)), '\0');
  out.resize(Unwrap(compressor->Compress(std::ssize(bytes), Unsigned(bytes), std::ssize(out), Writable(out))));
  return out;
}

std::string Decompress(Codec codec, std::string_view bytes) {
  if (codec == Codec::kNone) return std::string(bytes);
  if (codec == Codec::kSnappy) return DecompressSnappy(bytes);
  if (codec == Codec::kDeflate) return Inflate(bytes);
  if (codec == Codec::kXz) return DecompressXz(bytes);
  Decompressor stream(codec);
  std::string out(bytes.size() * 4 + 1024, '\0');
  size_t size = 0;
  while (!stream.is_whole() || !bytes.empty()) {
    if (size == out.size()) Resize(out, size * 2);
    const size_t count = stream.Take(bytes, std::span(out).subspan(size));
    if (count == 0 && bytes.empty() && !stream.is_whole()) throw Error("compressed data is cut off");
    size += count;
  }
  out.resize(size);
  return out;
}

Decompressor::Decompressor(Codec codec) : stream_(Unwrap(Open(codec)->MakeDecompressor())) {}

bool Decompressor::is_whole() const { return stream_->IsFinished(); }

size_t Decompressor::Take(std::string_view& input, std::span<char> into) {
  if (is_whole() && input.empty()) return 0;
  if (is_whole()) Check(stream_->Reset());
  const auto step = Unwrap(stream_->Decompress(std::ssize(input), Unsigned(input), std::ssize(into),
                                               reinterpret_cast<uint8_t*>(into.data())));
  if (step.bytes_read == 0 && step.bytes_written == 0 && !input.empty() && !is_whole())
    throw Error("compressed data is damaged");
  input.remove_prefix(step.bytes_read);
  return step.bytes_written;
}

}  // namespace meltrun
