#include "iceberg/puffin.h"

#include "base/bytes.h"
#include "base/hash.h"
#include "iceberg/data_file.h"

namespace meltrun::iceberg {
namespace {

constexpr std::string_view kVectorMagic = "\xD1\xD3\x39\x64";

// The library checks only the lengths, which must be right by now, and trusts the order of what it has read.
bool IsWellFormed(std::string_view bitmap) {
  auto buckets = LoadLittle<uint64_t>(bitmap);
  bitmap.remove_prefix(sizeof buckets);
  for (int64_t last_key = -1; buckets > 0; --buckets) {
    const auto key = LoadLittle<uint32_t>(bitmap);
    bitmap.remove_prefix(sizeof key);
    const auto bucket = roaring::Roaring::readSafe(bitmap.data(), bitmap.size());
    if (key <= std::exchange(last_key, key) || !roaring_bitmap_internal_validate(&bucket.roaring, nullptr))
      return false;
    bitmap.remove_prefix(roaring::Roaring::serializedSizeInBytesSafe(bitmap.data(), bitmap.size()));
  }
  return true;
}

}  // namespace

std::string EncodeVector(Bitmap positions) {
  positions.runOptimize();
  std::string body(kVectorMagic);
  body.resize(kVectorMagic.size() + positions.getSizeInBytes());
  positions.write(&body[kVectorMagic.size()]);
  std::string blob;
  AppendBig(blob, static_cast<uint32_t>(body.size()));
  blob += body;
  AppendBig(blob, Crc32(body));
  return blob;
}

Bitmap DecodeVector(std::string_view blob) {
  constexpr size_t kFrameBytes = 8;
  if (blob.size() < kFrameBytes || LoadBig<uint32_t>(blob) != blob.size() - kFrameBytes) {
    throw Error("a deletion vector has the wrong length");
  }
  const std::string_view body = blob.substr(4, blob.size() - kFrameBytes);
  if (!body.starts_with(kVectorMagic) || LoadBig<uint32_t>(blob.substr(blob.size() - 4)) != Crc32(body)) {
    throw Error("a deletion vector is damaged");
  }
  const std::string_view bitmap = body.substr(kVectorMagic.size());
  Bitmap positions = Bitmap::readSafe(bitmap.data(), bitmap.size());
  if (!IsWellFormed(bitmap)) throw Error("a deletion vector is malformed");
  return positions;
}

Extent PuffinWriter::AddVector(const std::string& data_file, const Bitmap& positions) {
  const std::string blob = EncodeVector(positions);
  const Extent extent{std::ssize(file_), std::ssize(blob)};
  file_ += blob;
  blobs_.push_back({
      {"type", "deletion-vector-v1"},
      {"fields", {kPositionFieldId}},
      {"snapshot-id", -1},
      {"sequence-number", -1},
      {"offset", extent.offset},
      {"length", extent.length},
      {"properties", {{"referenced-data-file", data_file}, {"cardinality", std::to_string(positions.cardinality())}}},
  });
  return extent;
}

std::string PuffinWriter::Finish() && {
  const std::string footer = Json{{"blobs", blobs_}, {"properties", {{"created-by", "meltrun"}}}}.dump();
  file_ += kMagic;
  file_ += footer;
  AppendLittle(file_, static_cast<uint32_t>(footer.size()));
  AppendLittle(file_, uint32_t{0});  // No flags: the footer is not compressed.
  file_ += kMagic;
  return std::move(file_);
}

}  // namespace meltrun::iceberg
